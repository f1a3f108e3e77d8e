package admission

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// markBMCSecrets takes from tenants each Secret that a Host names, and that of the site's backups. A BMC's login is often applied before its Host,
// so a login that an administrator creates is taken as well.
func markBMCSecrets(tx *store.Tx, writer api.Role, before, after store.Object) error {
	var refs []api.SecretRef
	presumed := false
	switch after := after.(type) {
	case *api.Host:
		if bmc := after.Spec.BMC; bmc != nil {
			refs = append(refs, bmc.Credentials)
			if bmc.TLS.CARef != nil {
				refs = append(refs, *bmc.TLS.CARef)
			}
		}
	case *api.SiteConfig:
		if credentials := after.Spec.Backup.Credentials; credentials != nil {
			refs = append(refs, *credentials)
		}
	case *corev1.Secret:
		_, named := after.Data["username"]
		if _, locked := after.Data["password"]; named && locked && before == nil && writer == api.RoleAdmin {
			refs, presumed = []api.SecretRef{{Namespace: after.Namespace, Name: after.Name}}, true
		}
	}
	for _, ref := range refs {
		mark := &record.BMCSecret{
			ObjectMeta: metav1.ObjectMeta{Namespace: cmp.Or(ref.Namespace, metav1.NamespaceDefault), Name: ref.Name}, Presumed: presumed,
		}
		if ref.Name == "" || record.IsBMCSecret(tx, mark) {
			continue
		}
		if err := record.BMCSecrets.Put(tx, mark); err != nil {
			return err
		}
	}
	return nil
}

package admission

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// checkTenancy keeps what is new out of a namespace that is being offboarded, and a Tenant in place until deleting it ends its rights.
func checkTenancy(view store.View, kind *store.Kind, before, after store.Object) error {
	if kind == record.Tenants.Kind && after == nil {
		if err := MayEndTenants(view); err != nil {
			return forbidden(api.GroupVersion.WithResource(kind.Name).GroupResource(), before.GetName(), "%w", err)
		}
	}
	if before != nil || after == nil {
		return nil
	}
	namespace := after.GetNamespace()
	if kind == record.Tenants.Kind || kind == record.Namespaces.Kind {
		namespace = after.GetName()
	}
	if record.OffboardingOf(view, namespace) == nil {
		return nil
	}
	why := fmt.Sprintf("namespace %q is being offboarded. `muster offboard %[1]s` says what that waits for, and returns when the name is free", namespace)
	if len(contentsOf(view, namespace)) == 0 && len(record.AllocationsIn(view, namespace)) == 0 {
		// That takes only a moment more, and clients try again by themselves.
		return apierrors.NewTooManyRequests(why, 1)
	}
	return forbidden(schema.GroupResource{Resource: kind.Name}, after.GetName(), "%s", why)
}

// admitTenancy has a deleted Namespace take its Tenant, its tokens and its events along.
func admitTenancy(tx *store.Tx, kind *store.Kind, before, after store.Object) error {
	if kind != record.Namespaces.Kind || before == nil || after != nil && after.GetDeletionTimestamp() == nil || record.AwaitsTenants(tx) {
		return nil
	}
	return record.BeginOffboarding(tx, record.Offboarding{ObjectMeta: metav1.ObjectMeta{Name: before.GetName()}})
}

// MayEndTenants fails while tokens and logins work without a Tenant. Deleting one would then only lift its limits.
func MayEndTenants(view store.View) error {
	if !record.AwaitsTenants(view) {
		return nil
	}
	why := cmp.Or(record.AwaitsFormat(view, record.TenancyFormat), errMigrating)
	return fmt.Errorf("a tenant's rights can only be ended token by token yet, and `muster token list` shows an administrator those: %w", why)
}

var errMigrating = errors.New("the managers are still making the Tenants of the store's migration; try again in a moment")

// Handover says what a new Tenant of this name would be given, or returns "".
func Handover(view store.View, namespace string) string {
	var parts []string
	for _, kind := range append(NamespaceContents(), record.Events.Kind) {
		var names []string
		for object := range view.Scan(kind, namespace+"/", "") {
			event, isEvent := object.(*corev1.Event)
			if kind == record.Secrets.Kind && record.IsBMCSecret(view, object) || isEvent && event.InvolvedObject.Namespace != namespace {
				continue
			}
			names = append(names, object.GetName())
		}
		switch {
		case len(names) == 0:
		case kind == record.Events.Kind:
			parts = append(parts, fmt.Sprintf("events (%d)", len(names)))
		default:
			parts = append(parts, kind.Name+" "+text.List(names))
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return fmt.Sprintf("Tenant %q gets all that its namespace holds: %s. If that is another team's, give out no token: `muster offboard %[1]s --dry-run` shows how to remove it",
		namespace, strings.Join(parts, "; "))
}

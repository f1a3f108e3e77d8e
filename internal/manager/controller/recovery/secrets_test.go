package recovery_test

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
)

func TestNoRewriteHidesALaterSecret(t *testing.T) {
	t.Parallel()
	s := site{Site: managertest.NewSiteAtFormat(t, 1)}
	s.machines = s.AddHosts(2)
	s.ready("shop", 1)
	s.addApp("web", "shop", []byte("leaked"))
	s.awaitApps(1)
	saved := s.backUp()
	s.RaiseFormat()
	secret, err := s.Secrets("default").Get(t.Context(), "web", metav1.GetOptions{})
	s.Must(err)
	secret.Data["key"], secret.ResourceVersion = []byte("changed"), ""
	_, err = s.Secrets("default").Update(t.Context(), secret, metav1.UpdateOptions{})
	s.Must(err)
	s.awaitApps(1)
	s.awaitSealed("shop")

	s.restoreWithSeals(saved)
	// The leader says so just before it would migrate the records.
	s.Eventually("the store has format 2", func() error {
		if member := record.Members.Get(s.Records(), "m1"); member == nil || member.Annotations[api.AnnotationStore] != "format 2" {
			return fmt.Errorf("the manager is %+v", member)
		}
		return nil
	})
	s.awaitReports()
	s.resume()
	s.AwaitReason("shop", api.ReasonFrozen)
	_, err = s.RotateEncryptionKey(t.Context(), api.EncryptionKeyRequest{})
	s.wantWords(fmt.Sprint(err), "h1", "muster restore review")
	s.Must(s.AcceptCluster(t.Context(), "default", "shop"))
	wantSame(t, "the Secret's data", "changed", string(record.Secrets.Get(s.Records(), "default/web").Data["key"]))
	s.awaitReview()
}

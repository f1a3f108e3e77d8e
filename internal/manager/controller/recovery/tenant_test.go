package recovery_test

import (
	"errors"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
)

func TestTakingAClusterBackRevivesNoDeletedTenant(t *testing.T) {
	s := newSite(t, 1)
	tenant, err := s.Tenants().Create(t.Context(), &api.Tenant{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{})
	s.Must(err)
	s.Eventually("the Tenant is older than a backup", func() error {
		if time.Since(tenant.CreationTimestamp.Time) < time.Second {
			return errors.New("both would be of one second")
		}
		return nil
	})
	saved := s.backUp()
	s.quiet("young", 1, 0)
	s.awaitSealed("young")
	s.restoreWithSeals(saved)
	s.awaitReview(difference(api.UnknownCluster, "default/young", "h1"))
	s.Must(s.Tenants().Delete(t.Context(), "default", metav1.DeleteOptions{}))
	s.resume()
	s.AwaitReason("young", api.ReasonReady)
	if record.Tenants.Get(s.Records(), "default") != nil {
		t.Error("the Tenant is back, and with it its tokens")
	}
}

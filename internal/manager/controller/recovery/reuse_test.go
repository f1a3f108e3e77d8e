package recovery_test

import (
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
)

// serve has a namespace use so many hosts, and give them back.
func (s site) serve(namespace string, hosts int32) {
	s.T.Helper()
	ctx, clusters := s.T.Context(), s.Clusters(namespace)
	cluster := &api.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	cluster.Spec.ControlPlane.Count, cluster.Spec.Workers = 1, []api.WorkerGroup{{Name: "general", HostGroup: api.HostGroup{Count: hosts - 1}}}
	_, err := clusters.Create(ctx, cluster, metav1.CreateOptions{})
	s.Must(err)
	s.Eventually(namespace+" is served", func() error {
		if cluster, err = clusters.Get(ctx, "web", metav1.GetOptions{}); err == nil && cluster.Blocker().Reason != api.ReasonReady {
			return fmt.Errorf("its cluster is %+v", cluster.Blocker())
		}
		return err
	})
	s.Must(clusters.Delete(ctx, "web", metav1.DeleteOptions{}))
	s.Eventually("its cluster is gone", func() error {
		if _, err := clusters.Get(ctx, "web", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("it is not (%w)", err)
		}
		return nil
	})
}

func TestARestoreClearsNoHostThatHasServedSinceTheBackup(t *testing.T) {
	s := newSite(t, 2)
	s.serve("default", 1)
	saved := s.backUp()
	s.Must(s.ClearHost(t.Context(), "h1"))
	s.serve("bank", 2)

	s.restoreWithSeals(saved)
	for host, want := range map[string]api.LastServed{"h1": {Namespace: "default", Mixed: true}, "h2": {Namespace: "bank"}} {
		s.AwaitHost(host, "has its past back", func(h *api.Host) bool { return h.Status.LastServed != nil && *h.Status.LastServed == want })
	}
	s.resume()
	s.CreateCluster("shop", 1, 0)
	s.awaitRefusal("shop", "2 not cleared of another tenant")
	s.serve("bank", 1)
}

func TestAHostThatIsVouchedForUnheardIsNotClear(t *testing.T) {
	s := newSite(t, 1)
	saved := s.backUp()
	s.serve("bank", 1)
	s.machines["h1"].Kill()
	s.restoreWithSeals(saved)
	s.Must(s.AcceptHost(t.Context(), "h1"))
	s.AwaitHost("h1", "goes to nobody", func(h *api.Host) bool { return h.Status.LastServed != nil && h.Status.LastServed.Mixed })
}

package manager_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/protocol"
)

func TestHostThatIsOffIsQuarantinedAndWipedOnItsReturn(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := s.AddHosts(2)
	s.CreateCluster("shop", 1, 1)
	s.AwaitReason("shop", api.ReasonReady)
	machines["h2"].Kill()
	s.DeleteCluster("shop")
	s.AwaitPhase("h1", api.HostAvailable)
	s.AwaitPhase("h2", api.HostQuarantined)

	s.CreateCluster("shop", 1, 1)
	if _, why := s.AwaitReason("shop", api.ReasonUnschedulable); !strings.Contains(why, "h2") {
		t.Errorf("the refusal does not name the quarantined host: %s", why)
	}
	s.CheckStore(1)
	machines["h2"].Start()
	s.AwaitReason("shop", api.ReasonReady)
	s.CheckStore(2)
}

type stubbornOS struct {
	hostos.OS
	stuck atomic.Bool
}

func (o *stubbornOS) Wipe(ctx context.Context, node *protocol.Node) error {
	if o.stuck.Load() {
		return errors.New("a volume stays mounted")
	}
	return o.OS.Wipe(ctx, node)
}

func TestHostReachesNoOtherTenantBeforeItsWipeIsConfirmed(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machine := s.NewMachine("h1")
	host := &stubbornOS{OS: machine.Host}
	host.stuck.Store(true)
	machine.Config.OS = host
	machine.Start()
	s.CreateCluster("old", 1, 0)
	s.AwaitReason("old", api.ReasonReady)
	s.Must(s.Clusters("default").Delete(t.Context(), "old", metav1.DeleteOptions{}))
	s.CreateCluster("new", 1, 0)

	s.Eventually("the deletion says what holds it up", func() error {
		if _, why := s.AwaitReason("old", api.ReasonDeleting); !strings.Contains(why, "h1") || !strings.Contains(why, "a volume stays mounted") {
			return errors.New(why)
		}
		return nil
	})
	s.AwaitReason("new", api.ReasonWaitingForHosts)
	s.AwaitPhase("h1", api.HostWiping)

	machine.StopAgent()
	host.stuck.Store(false)
	machine.Start()
	s.AwaitReason("new", api.ReasonReady)
}

func TestAbsenceIsNeverAnOrder(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := s.AddHosts(2)
	s.CreateCluster("shop", 1, 1)
	s.AwaitReason("shop", api.ReasonReady)
	worker := machines["h2"]
	if err := s.ForgetHost(t.Context(), "h2"); err == nil {
		t.Fatal("a live host was written off")
	}
	worker.StopAgent()
	s.AwaitHost("h2", "is silent", func(h *api.Host) bool { return !managertest.IsConnected(h) })
	if cluster, _ := s.AwaitReason("shop", api.ReasonReady); !meta.IsStatusConditionTrue(cluster.Status.Conditions, api.ClusterReady) {
		t.Error("a silent agent alone made the cluster unready")
	}
	s.Must(s.ForgetHost(t.Context(), "h2"))
	s.AwaitReason("shop", api.ReasonUnschedulable)

	// The site now has no record of what the host runs.
	_, err := agent.Join(t.Context(), worker.Config)
	s.Must(err)
	worker.Start()
	s.AwaitPhase("h2", api.HostQuarantined)
	// A check goes down the same stream as any plan before it.
	s.Settle()
	_, err = s.CheckHost(t.Context(), "h2")
	s.Must(err)
	if worker.Running() != "default/shop" {
		t.Error("the host stopped its programs without an order")
	}
	s.CheckStore(1)

	worker.StopAgent()
	s.Must(agent.Wipe(t.Context(), worker.Config, false))
	worker.Start()
	s.AwaitReason("shop", api.ReasonReady)
}

func TestStewardAndEndpointMoveOffADeadHost(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := s.AddHosts(3)
	s.CreateCluster("shop", 3, 0)
	s.AwaitReason("shop", api.ReasonReady)
	address := s.AwaitPhase("h1", api.HostClaimed).Status.Address
	machines["h1"].Kill()
	s.Eventually("another steward sees the dead host", func() error {
		cluster, why := s.AwaitReason("shop", api.ReasonHostSilent)
		if !strings.Contains(why, "the agent of h1 ") || cluster.Status.Groups[0].Ready != 2 || strings.Contains(cluster.Status.Endpoint, address+":") {
			return errors.New(why + " at " + cluster.Status.Endpoint)
		}
		return nil
	})
	machines["h1"].Start()
	s.AwaitReason("shop", api.ReasonReady)
}

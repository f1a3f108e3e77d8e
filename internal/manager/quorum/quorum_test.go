package quorum_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/machine/bmcsim"
	"github.com/muster/muster/internal/manager/managertest"
)

// site has the cluster shop, with a control plane on h1, h2 and h3 and the worker h4. Its BMCs stop no agent,
// which is how a site looks in the seconds before a host falls silent.
type site struct {
	*managertest.Site
	machines map[string]*managertest.Machine
}

func newSite(t *testing.T) site {
	s := site{Site: managertest.NewSite(t)}
	s.machines = s.AddHosts(3)
	s.CreateCluster("shop", 3, 0)
	s.AwaitReason("shop", api.ReasonReady)
	s.AddHosts(1)
	s.PatchSpec("shop", `{"workers": [{"name": "general", "count": 1}]}`)
	s.AwaitReason("shop", api.ReasonReady)
	login := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "bmc"}, StringData: map[string]string{"username": "u", "password": "p"}}
	_, err := s.Secrets(metav1.NamespaceDefault).Create(t.Context(), login, metav1.CreateOptions{})
	s.Must(err)
	for _, host := range s.HostsOf("shop") {
		power := &bmcsim.Switch{}
		s.Must(power.PowerOn())
		emulator := bmcsim.New(bmcsim.Config{Username: "u", Password: "p", Power: power})
		server := httptest.NewServer(emulator)
		t.Cleanup(func() { server.Close(); emulator.Close() })
		s.Must(s.patch(host, fmt.Sprintf(`{"bmc": {"address": "redfish+%s", "credentials": {"name": "bmc"}}}`, server.URL)))
	}
	return s
}

func (s site) ctx() context.Context { return s.T.Context() }

func (s site) patch(host, spec string) error {
	_, err := s.Hosts().Patch(s.ctx(), host, types.MergePatchType, []byte(`{"spec": `+spec+`}`), metav1.PatchOptions{})
	return err
}

func (s site) power(host string, action api.PowerAction) error {
	_, err := s.Power(s.ctx(), host, action)
	return err
}

func (s site) refused(err error, words string) {
	s.T.Helper()
	if err == nil || !strings.Contains(err.Error(), "default/shop would lose its quorum") || !strings.Contains(err.Error(), words) {
		s.T.Fatalf("got %v, want a refusal with %q", err, words)
	}
}

func TestADrainLeavesAMajority(t *testing.T) {
	s := newSite(t)
	s.refused(s.CheckOutage(s.ctx(), api.OutageDrain, "h4", "h1", "h2"), "without h1, h2")
	s.Must(s.CheckOutage(s.ctx(), api.OutageDrain, "h4", "h1", "h1"))
	s.Must(s.DrainHost(s.ctx(), "h1", api.DrainRequest{}))
	s.refused(s.DrainHost(s.ctx(), "h2", api.DrainRequest{}), "h1 is drained")
	s.refused(s.patch("h2", `{"drain": true}`), "--force")
	s.refused(s.power("h2", api.PowerActionOff), "h1 is drained")
	s.Must(s.DrainHost(s.ctx(), "h4", api.DrainRequest{}))

	s.Must(s.DrainHost(s.ctx(), "h2", api.DrainRequest{Force: true}))
	s.AwaitHost("h2", "is drained", func(h *api.Host) bool { return h.Spec.Drain && h.Spec.Unschedulable })
	s.refused(s.power("h1", api.PowerActionOff), "h2 is drained")
	s.Must(s.patch("h2", `{"drain": null}`))
	s.Must(s.power("h1", api.PowerActionOff))
}

func TestOfPowerOrdersAtOnceOnlyOneTakesAMember(t *testing.T) {
	s := newSite(t)
	var (
		orders sync.WaitGroup
		off    atomic.Int32
	)
	for _, host := range []string{"h1", "h2", "h3"} {
		orders.Go(func() {
			if s.power(host, api.PowerActionOff) == nil {
				off.Add(1)
			}
		})
	}
	if orders.Wait(); off.Load() != 1 {
		t.Fatalf("%d members were switched off", off.Load())
	}
	for _, host := range []string{"h1", "h2", "h3"} {
		if result, err := s.OrderPower(s.ctx(), host, api.PowerRequest{Action: api.PowerActionOff, Force: true}); result.Power != api.PowerOff {
			t.Errorf("forced, %s is %q: %v", host, result.Power, err)
		}
	}
	s.Must(s.power("h1", api.PowerActionOn))
}

func TestAMemberCountsAgainOnceItsAgentIsBack(t *testing.T) {
	s := newSite(t)
	s.Must(s.power("h1", api.PowerActionCycle))
	s.refused(s.power("h2", api.PowerActionCycle), "h1 is restarting")
	s.machines["h1"].Kill()
	s.AwaitHost("h1", "is silent", func(h *api.Host) bool { return !managertest.IsConnected(h) })
	s.machines["h1"].Start()
	s.Eventually("h2 may go", func() error { return s.CheckOutage(s.ctx(), api.OutageCycle, "h2") })

	for _, host := range []string{"h2", "h3"} {
		s.machines[host].StopAgent()
		s.AwaitHost(host, "is silent", func(h *api.Host) bool { return !managertest.IsConnected(h) })
	}
	s.refused(s.power("h1", api.PowerActionCycle), "h3 is silent")
	s.refused(s.power("h2", api.PowerActionOff), "h3 is silent")
	s.Must(s.power("h2", api.PowerActionCycle))
}

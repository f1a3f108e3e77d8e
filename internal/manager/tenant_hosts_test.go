package manager_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/machine/bmcsim"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
)

func awaitDrained(s *managertest.Site, cluster string, hosts ...string) {
	s.T.Helper()
	s.Eventually(fmt.Sprint(cluster, " has drained ", hosts), func() error {
		found, err := s.Clusters("default").Get(s.T.Context(), cluster, metav1.GetOptions{})
		if err == nil && !slices.Equal(found.Status.Drained, hosts) {
			err = fmt.Errorf("it has drained %v", found.Status.Drained)
		}
		return err
	})
}

func TestATenantsDrainEndsWithItsClaim(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	admin, tenant, ctx := visit(s, adminConfig(s, s.First)), visitAsTenant(s, "default"), t.Context()
	s.AddHosts(3)
	s.CreateCluster("shop", 3, 0)
	s.AwaitReason("shop", api.ReasonReady)

	s.Must(tenant.DrainHost(ctx, "h1", api.DrainRequest{}))
	awaitDrained(s, "shop", "h1")
	refusedWith(t, tenant.DrainHost(ctx, "h2", api.DrainRequest{}), "would lose its quorum", "h1 is drained")
	refusedWith(t, s.DrainHost(ctx, "h2", api.DrainRequest{}), "h1 is drained")
	refusedWith(t, visitAsTenant(s, "other").CheckOutage(ctx, api.OutageDrain, "h2", "h3"), "holds no host")
	s.Must(tenant.UndrainHost(ctx, "h1"))
	awaitDrained(s, "shop")

	t.Log("what an administrator has set stays")
	for _, spec := range []string{`{"unschedulable": true}`, `{"unschedulable": false, "drain": true}`} {
		admin.expect(http.StatusOK, "PATCH", siteAPI+"/hosts/h2", `{"spec": `+spec+`}`)
		refusedWith(t, tenant.UndrainHost(ctx, "h2"), "an administrator")
	}
	admin.expect(http.StatusOK, "PATCH", siteAPI+"/hosts/h2", `{"spec": {"drain": false}}`)
	awaitDrained(s, "shop")

	s.Must(tenant.DrainHost(ctx, "h3", api.DrainRequest{Force: true}))
	s.AwaitHost("h3", "shows its drain", func(h *api.Host) bool { return h.Status.Claim.Drain })
	s.DeleteCluster("shop")
	s.CreateCluster("next", 3, 0)
	s.AwaitReason("next", api.ReasonReady)
	awaitDrained(s, "next")
	if host := s.AwaitPhase("h3", api.HostClaimed); host.Spec.Drain || host.Spec.Unschedulable || host.Status.Claim.Drain {
		t.Errorf("its next holder finds %+v, %+v", host.Spec, host.Status.Claim)
	}
}

func TestATenantsReplacementsAreBounded(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	limitDefault(s, "maxHosts: 2")
	tenant, ctx := visitAsTenant(s, "default"), t.Context()
	data := dataSite{Site: s, machines: s.AddHosts(2)}
	s.CreateCluster("shop", 1, 1)
	s.AwaitReason("shop", api.ReasonReady)

	t.Log("with no host free, a replacement can be taken back, but not an administrator's")
	s.Must(tenant.ReplaceHost(ctx, "h2"))
	s.Must(tenant.CancelReplacement(ctx, "h2"))
	s.Must(s.ReplaceHost(ctx, "h2"))
	s.Must(tenant.ReplaceHost(ctx, "h2"))
	refusedWith(t, tenant.CancelReplacement(ctx, "h2"), "did not ask")
	s.Must(s.CancelReplacement(ctx, "h2"))

	t.Log("dead hosts that hold data never leave, so only so many can be replaced")
	for _, names := range [][2]string{{"h2", "h3"}, {"h3", "h4"}} {
		old, successor := names[0], names[1]
		data.machines[successor] = s.AddHosts(1)[successor]
		data.bind(old)
		data.machines[old].Kill()
		s.AwaitHost(old, "is silent", func(h *api.Host) bool { return !managertest.IsConnected(h) })
		s.Must(tenant.ReplaceHost(ctx, old))
		s.AwaitHost(successor, "serves", func(h *api.Host) bool {
			return h.Status.Claim != nil && h.Status.Progress != nil && h.Status.Progress.Done
		})
	}
	s.AddHosts(1)
	refusedWith(t, tenant.ReplaceHost(ctx, "h4"), "maxHosts is 2", "h2, h3")
	s.CheckStore(4)
}

func TestATenantCannotSpoilFreeHostsByReplacingItsOwn(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	limitDefault(s, "maxHosts: 2")
	tenant, machines := visitAsTenant(s, "default"), s.AddHosts(2)
	s.CreateCluster("shop", 1, 1)
	s.AwaitReason("shop", api.ReasonReady)
	s.AddHosts(1)
	s.Must(tenant.ReplaceHost(t.Context(), "h2"))
	s.AwaitPhase("h2", api.HostAvailable)

	t.Log("the host that it has used counts, though it is of no use any more")
	machines["h2"].Kill()
	s.AwaitHost("h2", "is silent", func(h *api.Host) bool { return !managertest.IsConnected(h) })
	s.AddHosts(1)
	s.Must(tenant.ReplaceHost(t.Context(), "h3"))
	awaitAnswer(tenant, clustersIn("default")+"/shop", "maxHosts")
	expectHosts(s, "h1", "h3")
}

func TestATenantPowerCyclesOnlyWhatItHolds(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	admin, tenant, ctx := visit(s, adminConfig(s, s.First)), visitAsTenant(s, "default"), t.Context()
	s.AddHosts(1)
	s.CreateCluster("shop", 1, 0)
	s.AwaitReason("shop", api.ReasonReady)
	machine := &bmcsim.Switch{}
	s.Must(machine.PowerOn())
	emulator := bmcsim.New(bmcsim.Config{Username: "u", Password: "p", Power: machine})
	var broken atomic.Bool
	var resets atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if broken.Load() {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		if r.Method == http.MethodPost && strings.Contains(r.URL.Path, "Reset") {
			resets.Add(1)
		}
		emulator.ServeHTTP(w, r)
	}))
	t.Cleanup(func() { server.Close(); emulator.Close() })
	admin.expect(http.StatusCreated, "POST", "/api/v1/namespaces/ops/secrets", `{"metadata": {"name": "bmc"}, "stringData": {"username": "u", "password": "p"}}`)
	admin.expect(http.StatusOK, "PATCH", siteAPI+"/hosts/h1", `{"spec": {"bmc": {"address": "redfish+`+server.URL+`", "credentials": {"namespace": "ops", "name": "bmc"}}}}`)
	order := func(action api.PowerAction, force bool) error {
		_, err := tenant.OrderPower(ctx, "h1", api.PowerRequest{Action: action, Force: force})
		return err
	}

	refusedWith(t, order(api.PowerActionOff, true), "only administrators")
	refusedWith(t, order(api.PowerActionCycle, false), "would lose its quorum")
	s.Must(order(api.PowerActionCycle, true))
	if resets.Load() != 2 {
		t.Errorf("the BMC switched %d times", resets.Load())
	}
	broken.Store(true)
	failure := order(api.PowerActionStatus, false)
	refusedWith(t, failure, "ask an administrator")
	wantNone(t, failure.Error(), "127.0.0.1", "ops/bmc")
	broken.Store(false)
	s.Must(s.DrainHost(ctx, "h1", api.DrainRequest{Force: true}))
	refusedWith(t, order(api.PowerActionCycle, true), "may be at work on it")
	if power := record.Powers.Get(s.Records(), "h1"); power != nil && len(power.Orders) > 0 {
		t.Errorf("these orders are left: %+v", power.Orders)
	}
}

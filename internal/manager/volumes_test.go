package manager_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
)

// dataSite has the cluster shop, whose control plane starts at h1, and whose workers follow.
type dataSite struct {
	*managertest.Site
	machines map[string]*managertest.Machine
}

func newDataSite(t *testing.T, hosts int, controlPlanes, workers int32, holders ...string) dataSite {
	t.Parallel()
	s := dataSite{Site: managertest.NewSite(t)}
	s.machines = s.AddHosts(hosts)
	s.CreateCluster("shop", controlPlanes, workers)
	s.AwaitReason("shop", api.ReasonReady)
	for _, host := range holders {
		s.bind(host)
	}
	return s
}

// bind gives a host the volume of the claim db/HOST.
func (s dataSite) bind(host string) {
	s.T.Helper()
	if !s.machines[host].AddVolume("db/" + host) {
		s.T.Fatalf("%s takes no volume", host)
	}
	s.AwaitHost(host, "holds data", func(h *api.Host) bool { return h.Status.Volumes.Count == 1 && h.Status.Volumes.Directories == 1 })
}

func (s dataSite) expectData(hosts ...string) {
	s.T.Helper()
	for name, machine := range s.machines {
		if has := len(machine.Volumes()) > 0; has != slices.Contains(hosts, name) {
			s.T.Errorf("only %v should have data, and %s has %v", hosts, name, machine.Volumes())
		}
	}
}

func (s dataSite) awaitDeparture(host string, want api.Departure) {
	s.T.Helper()
	s.AwaitHost(host, "has the departure "+string(want), func(h *api.Host) bool { return h.Status.Claim != nil && h.Status.Claim.Departure == want })
}

func (s dataSite) scale(workers int, eraseOrder string) {
	s.T.Helper()
	_, err := s.Clusters("default").Patch(client.ErasingVolumes(s.T.Context(), eraseOrder), "shop", types.JSONPatchType,
		fmt.Appendf(nil, `[{"op": "replace", "path": "/spec/workers/0/count", "value": %d}]`, workers), metav1.PatchOptions{})
	s.Must(err)
}

func (s dataSite) awaitVoters(want ...string) {
	s.T.Helper()
	cluster, err := s.Clusters("default").Get(s.T.Context(), "shop", metav1.GetOptions{})
	s.Must(err)
	s.Eventually(fmt.Sprint("etcd has ", want), func() error {
		if has := s.World.Voters(string(cluster.UID)); !slices.Equal(has, want) {
			return fmt.Errorf("it has %v", has)
		}
		return nil
	})
}

func refusedWith(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(err.Error(), word) }) {
		t.Fatalf("want a refusal with %q, got %v", words, err)
	}
}

func TestShrinkingTakesEmptyHostsAndThenWaits(t *testing.T) {
	s := newDataSite(t, 4, 1, 3, "h3", "h4")
	s.scale(2, "")
	expectHosts(s.Site, "h1", "h3", "h4")
	s.AwaitReason("shop", api.ReasonReady)

	s.scale(1, "")
	awaitWords(s.Site, api.ClusterRolledOut, api.ReasonHoldsData, "host h4 holds the data of db/h4", "muster host erase-volumes h4")
	awaitWords(s.Site, api.ClusterReady, api.ReasonReady)
	s.expectData("h3", "h4")

	t.Log("growing again takes the host back, and no other")
	s.scale(2, "")
	s.AwaitReason("shop", api.ReasonReady)
	expectHosts(s.Site, "h1", "h3", "h4")

	t.Log("whichever host is emptied goes")
	s.scale(1, "")
	s.AwaitReason("shop", api.ReasonHoldsData)
	s.World.DeleteVolume("db/h3")
	expectHosts(s.Site, "h1", "h4")
	s.AwaitReason("shop", api.ReasonReady)
	s.expectData("h4")
}

func TestARenamedGroupKeepsItsDataThroughAnUpgradeUntilItIsGivenUp(t *testing.T) {
	s := newDataSite(t, 5, 1, 2, "h2", "h3")
	refusedWith(t, s.EraseHostVolumes(t.Context(), "h2"), "no change is waiting", "--erase-volumes")
	s.PatchSpec("shop", `{"workers": [{"name": "db", "count": 2}]}`)
	awaitWords(s.Site, api.ClusterRolledOut, api.ReasonHoldsData, "db/h2", "db/h3", "erase-volumes h2 h3")
	s.AddRelease("v1.35.0")
	s.PatchSpec("shop", `{"version": "v1.35.0"}`)
	s.Eventually("every host is upgraded", func() error {
		if cluster, _ := s.AwaitReason("shop", api.ReasonHoldsData); cluster.Status.Version != "v1.35.0" {
			return fmt.Errorf("the oldest runs %s", cluster.Status.Version)
		}
		return nil
	})
	s.expectData("h2", "h3")

	refusedWith(t, visitAsTenant(s.Site, "other").EraseHostVolumes(t.Context(), "h2"), "holds no host")
	s.Must(visitAsTenant(s.Site, "default").EraseHostVolumes(t.Context(), "h2"))
	expectHosts(s.Site, "h1", "h3", "h4", "h5")
	s.expectData("h3")

	s.PatchSpec("shop", `{"wipe": {"volumes": "erase"}}`)
	s.AwaitReason("shop", api.ReasonReady)
	s.expectData()
}

func TestAWipeByHandErasesVolumesOnlyIfToldTo(t *testing.T) {
	s := newDataSite(t, 2, 1, 1, "h2")
	worker := s.machines["h2"]
	worker.StopAgent()
	for _, wipe := range []func(context.Context, agent.Config, bool) error{agent.Wipe, agent.Erase} {
		if err := wipe(t.Context(), worker.Config, false); !strings.Contains(fmt.Sprint(err), "--erase-volumes") || worker.Running() != "default/shop" {
			t.Errorf("got %v, and the host runs %q", err, worker.Running())
		}
	}
	s.expectData("h2")
	s.Must(agent.Wipe(t.Context(), worker.Config, true))
	s.expectData()
}

func TestAnOrderToEraseIsForOneOperation(t *testing.T) {
	s := newDataSite(t, 4, 1, 3, "h2", "h3", "h4")
	s.scale(2, "general")
	expectHosts(s.Site, "h1", "h2", "h3")
	s.scale(1, "")
	s.AwaitReason("shop", api.ReasonHoldsData)
	s.scale(1, api.ControlPlaneGroup)
	s.expectData("h2", "h3")

	t.Log("an order lapses with the change that it came with")
	s.PatchSpec("shop", `{"paused": true}`)
	s.scale(0, "general")
	s.scale(2, "")
	s.scale(0, "")
	s.PatchSpec("shop", `{"paused": false}`)
	awaitWords(s.Site, api.ClusterRolledOut, api.ReasonHoldsData, "erase-volumes h2 h3")
	s.expectData("h2", "h3")

	t.Log("the same change again, with the order")
	s.scale(0, "general")
	expectHosts(s.Site, "h1")
	s.expectData()
}

func TestAnOrderSparesHostsThatItIsNotAbout(t *testing.T) {
	s := newDataSite(t, 5, 1, 4, "h2", "h3", "h4", "h5")
	s.scale(2, api.EraseOnly("h4", "h2"))
	expectHosts(s.Site, "h1", "h2", "h3", "h5")
	awaitWords(s.Site, api.ClusterRolledOut, api.ReasonHoldsData, "erase-volumes h5")

	s.machines["h5"].Kill()
	s.AwaitHost("h5", "is silent", func(h *api.Host) bool { return !managertest.IsConnected(h) })
	s.scale(1, "general")
	expectHosts(s.Site, "h1", "h2", "h5")
	s.machines["h5"].Start()
	s.AwaitHost("h5", "is back", managertest.IsConnected)
	s.AwaitReason("shop", api.ReasonHoldsData)
	s.expectData("h2", "h5")
}

func TestAReplacedHostStaysBesideItsSuccessor(t *testing.T) {
	s := newDataSite(t, 3, 1, 1, "h2")
	s.Must(s.ReplaceHost(t.Context(), "h2"))
	awaitWords(s.Site, api.ClusterRolledOut, api.ReasonHoldsData, "db/h2")
	s.awaitDeparture("h2", api.DepartureReplaced)
	expectHosts(s.Site, "h1", "h2", "h3")

	s.Must(s.CancelReplacement(t.Context(), "h2"))
	expectHosts(s.Site, "h1", "h2")
	s.AwaitReason("shop", api.ReasonReady)
	s.expectData("h2")

	s.Must(s.ReplaceHost(client.ErasingVolumes(t.Context(), api.EraseAllGroups), "h2"))
	expectHosts(s.Site, "h1", "h3")
	s.expectData()
}

func TestADeadHostWithDataIsCoveredAndServesAgain(t *testing.T) {
	s := newDataSite(t, 7, 1, 2, "h2")
	_, err := s.Tenants().Create(t.Context(), &api.Tenant{ObjectMeta: metav1.ObjectMeta{Name: "default"}, Spec: api.TenantSpec{MaxHosts: new(int32(3))}}, metav1.CreateOptions{})
	s.Must(err)
	s.PatchSpec("shop", `{"workers": [{"name": "general", "count": 2, "repair": {"mode": "replace", "after": "0s"}}]}`)
	s.machines["h2"].Kill()
	awaitWords(s.Site, api.ClusterRepaired, api.ReasonCovered, "db/h2", "erase-volumes h2")
	s.AwaitReason("shop", api.ReasonReady)
	expectHosts(s.Site, "h1", "h2", "h3", "h4")

	t.Log("it holds up no upgrade, nor the one after")
	for _, version := range []string{"v1.35.0", "v1.36.0"} {
		s.AddRelease(version)
		s.PatchSpec("shop", `{"version": "`+version+`"}`)
		if cluster, _ := s.AwaitReason("shop", api.ReasonReady); cluster.Status.Version != version {
			t.Fatalf("the cluster runs %s", cluster.Status.Version)
		}
	}
	s.machines["h2"].Start()
	expectHosts(s.Site, "h1", "h2", "h3")
	s.awaitDeparture("h2", "")
	s.AwaitReason("shop", api.ReasonReady)
	s.expectData("h2")

	t.Log("once its claim is deleted, a covered host leaves, and is wiped when it returns")
	s.machines["h2"].Kill()
	s.awaitDeparture("h2", api.DepartureCovered)
	s.World.DeleteVolume("db/h2")
	s.AwaitPhase("h2", api.HostQuarantined)
	s.machines["h2"].Start()
	s.AwaitPhase("h2", api.HostAvailable)
	s.expectData()
}

func TestAControlPlaneHostWithDataLeavesOnlyEtcd(t *testing.T) {
	s := newDataSite(t, 6, 3, 0, "h2", "h3")
	s.PatchSpec("shop", `{"controlPlane": {"repair": {"mode": "replace", "after": "0s"}}}`)
	s.machines["h2"].Kill()
	s.awaitVoters("h1", "h3", "h4")
	s.AwaitReason("shop", api.ReasonReady)
	s.machines["h2"].Start()
	s.awaitVoters("h1", "h2", "h3")
	expectHosts(s.Site, "h1", "h2", "h3")

	s.PatchSpec("shop", `{"controlPlane": {"count": 1}}`)
	s.awaitVoters("h2")
	expectHosts(s.Site, "h2", "h3")
	s.AwaitReason("shop", api.ReasonHoldsData)
	s.expectData("h2", "h3")
}

func TestAVolumeThatBindsWhileItsHostLeavesKeepsIt(t *testing.T) {
	s := newDataSite(t, 2, 1, 1)
	// With the steward's agent stopped, the manager decides on a report from before the volume.
	s.machines["h1"].StopAgent()
	s.scale(0, "")
	s.awaitDeparture("h2", api.DepartureDraining)
	s.machines["h2"].StopAgent()
	if !s.machines["h2"].AddVolume("db/late") {
		t.Fatal("h2 takes no volume")
	}
	s.machines["h1"].Start()
	awaitWords(s.Site, api.ClusterRolledOut, api.ReasonHoldsData, "db/late")
	s.machines["h2"].Start()
	s.AwaitHost("h2", "is back", managertest.IsConnected)
	s.expectData("h2")
}

func TestDeletingAClusterWithDataIsRefused(t *testing.T) {
	s := newDataSite(t, 2, 1, 1, "h2")
	clusters, words := s.Clusters("default"), []string{api.ReasonHoldsData, "host h2 holds the data of db/h2", "muster delete cluster shop -n default --erase-volumes"}
	refusedWith(t, clusters.Delete(t.Context(), "shop", metav1.DeleteOptions{}), words...)
	refusedWith(t, clusters.Delete(t.Context(), "shop", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}), words...)
	refusedWith(t, clusters.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}), words...)

	t.Log("neither a dry run with the order nor a refused deletion leaves the order behind")
	erasing := client.ErasingVolumes(t.Context(), api.EraseAllGroups)
	s.Must(clusters.Delete(erasing, "shop", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))
	s.PatchSpec("shop", `{"deletionProtection": true}`)
	refusedWith(t, clusters.Delete(erasing, "shop", metav1.DeleteOptions{}), "deletionProtection")
	s.PatchSpec("shop", `{"deletionProtection": false}`)

	t.Log("the last report stands while nobody can be asked")
	s.machines["h1"].Kill()
	s.machines["h2"].Kill()
	awaitWords(s.Site, api.ClusterReady, api.ReasonHostSilent)
	refusedWith(t, clusters.Delete(t.Context(), "shop", metav1.DeleteOptions{}), words...)

	s.Must(clusters.Delete(erasing, "shop", metav1.DeleteOptions{}))
	s.AwaitPhase("h2", api.HostQuarantined)
	s.machines["h2"].Start()
	s.AwaitPhase("h2", api.HostAvailable)
	s.expectData()
}

func TestAHostErasesNoVolumeThatTheManagerNeverHeardOf(t *testing.T) {
	s := newDataSite(t, 2, 1, 1)
	s.machines["h1"].Kill()
	s.machines["h2"].StopAgent()
	if !s.machines["h2"].AddVolume("db/unheard") {
		t.Fatal("h2 takes no volume")
	}
	s.DeleteCluster("shop")
	s.machines["h2"].Start()
	s.AwaitHost("h2", "refuses its wipe", func(h *api.Host) bool {
		return h.Status.Progress != nil && strings.Contains(h.Status.Progress.Problem, "muster host erase-volumes h2")
	})
	s.expectData("h2")
	s.Must(s.EraseHostVolumes(t.Context(), "h2"))
	s.AwaitPhase("h2", api.HostAvailable)
	s.expectData()
}

func TestAWriteSaysBeforehandWhichHostsGo(t *testing.T) {
	s := newDataSite(t, 4, 1, 3, "h2", "h4")
	tenant := visitAsTenant(s.Site, "default")
	warnings := func(method, query, body string) string {
		request, err := http.NewRequestWithContext(t.Context(), method, tenant.url+"/apis/muster.dev/v1/namespaces/default/clusters/shop?dryRun=All"+query, strings.NewReader(body))
		s.Must(err)
		request.Header.Set("Content-Type", "application/merge-patch+json")
		response, err := tenant.http.Do(request)
		s.Must(err)
		defer response.Body.Close()
		return strings.Join(response.Header.Values("Warning"), "\n")
	}
	const shrink = `{"spec": {"workers": [{"name": "general", "count": 1}]}}`
	for got, want := range map[string][]string{
		warnings(http.MethodPatch, "", shrink):                      {"hold no data, and they are wiped: h3", "cannot give up", "h4 holds the data of db/h4"},
		warnings(http.MethodPatch, "&eraseVolumes=general", shrink): {"their data is erased: host h4 holds the data of db/h4"},
		warnings(http.MethodDelete, "&eraseVolumes=*", ""):          {"their data is erased", "db/h2", "db/h4"},
	} {
		if slices.ContainsFunc(want, func(words string) bool { return !strings.Contains(got, words) }) {
			t.Errorf("want %q in the warnings %q", want, got)
		}
	}
	if got := warnings(http.MethodPatch, "", `{"spec": {"paused": true}}`); got != "" {
		t.Errorf("a change that sends nobody away warns %q", got)
	}
}

func TestADrainHasNoTimeoutUnlessTheTenantSetsOne(t *testing.T) {
	s := newDataSite(t, 3, 1, 2)
	orders := make(chan protocol.Orders, 100)
	s.machines["h1"].OnPlan(func(node *protocol.Node) string {
		if len(node.Steward.Orders.Remove) > 0 {
			orders <- node.Steward.Orders
		}
		return ""
	})
	s.scale(1, "")
	if got := (<-orders).DrainTimeout; got != protocol.NoDrainTimeout {
		t.Errorf("the steward may override budgets after %s", got)
	}
}

func TestASpecThatCannotBeCarriedOutTakesNoHostAway(t *testing.T) {
	s := newDataSite(t, 3, 1, 2)
	s.PatchSpec("shop", `{"workers": [{"name": "general", "count": 1}], "registries": {"registry.example": {"authRef": {"name": "missing"}}}}`)
	awaitWords(s.Site, api.ClusterRolledOut, api.ReasonBlocked, "missing")
	if _, claim := record.HolderOf(s.Records(), "h3"); claim == nil || claim.IsUpdating() || claim.Phase() == lifecycle.Removing || claim.IsWiping() {
		t.Fatalf("h3 is %+v", claim)
	}
	s.PatchSpec("shop", `{"registries": null}`)
	expectHosts(s.Site, "h1", "h2")
}

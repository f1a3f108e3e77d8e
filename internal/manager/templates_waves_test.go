package manager_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos/simulated"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
)

func (s fleetSite) addClusters(names ...string) {
	s.T.Helper()
	for _, name := range names {
		s.Must(s.tryCluster(name, "template: standard"))
	}
	for _, name := range names {
		s.AwaitReason(name, api.ReasonReady)
	}
	s.awaitRollout(api.ReasonReady)
}

func TestAClusterThatARevisionNoLongerSuitsKeepsAllItHasAndHoldsNoPlace(t *testing.T) {
	s := newFleetSite(t, 2)
	at := func(version string) string {
		return "cluster: {version: " + version + ", controlPlane: {count: 1}, deletionProtection: true}"
	}
	for _, version := range []string{"v1.32.0", "v1.33.0", "v1.35.0"} {
		s.AddRelease(version)
	}
	s.Must(s.tryTemplate(at("v1.32.0")))
	s.addClusters("a")
	s.Must(s.tryCluster("b", "template: standard, version: v1.32.0"))
	s.AwaitReason("b", api.ReasonReady)
	s.steer(api.RolloutPause)
	s.Must(s.tryTemplate(strings.Replace(at("v1.35.0"), "controlPlane", "metrics: none, controlPlane", 1)))
	s.awaitRollout(api.ReasonPaused)
	s.Must(s.Releases().Delete(t.Context(), "v1.33.0", metav1.DeleteOptions{}))
	s.steer(api.RolloutResume)
	s.says(s.awaitRollout(api.ReasonHalted), "default/a", "must go through Kubernetes v1.33")
	s.steer(api.RolloutResume, "default/a")
	s.says(s.awaitRollout(api.ReasonReady), "without default/a")

	// Nothing but the version is left to change.
	s.steer(api.RolloutUndo)
	s.awaitRollout(api.ReasonReady)
	s.AddRelease("v1.33.0")
	s.steer(api.RolloutPause)
	s.Must(s.tryTemplate(at("v1.35.0")))
	s.awaitRollout(api.ReasonPaused)
	s.Must(s.Releases().Delete(t.Context(), "v1.33.0", metav1.DeleteOptions{}))
	s.steer(api.RolloutResume)
	s.awaitRollout(api.ReasonHalted)
	if spec := s.cluster("a").InEffect(); !spec.DeletionProtection || spec.Version != "v1.32.0" {
		t.Errorf("it runs by %+v", spec)
	}
}

func TestACanaryThatLosesANodeInItsSoakHaltsTheRollout(t *testing.T) {
	s := newFleetSite(t, 4)
	with := func(verbosity int) string {
		return fmt.Sprintf(`cluster: {controlPlane: {count: 1}, workers: [{name: general, count: 1}], extraArgs: {apiServer: {v: "%d"}}},
			rollout: {waves: [{name: canary, selector: {matchLabels: {stage: canary}}, soak: 1h}]}`, verbosity)
	}
	s.Must(s.tryTemplate(strings.Replace(with(1), "1h", "0s", 1)))
	s.addClusters("canary", "shop")
	s.Must(s.tryTemplate(with(2)))
	s.awaitRollout(api.ReasonSoaking)
	s.PatchSpec("canary", `{"paused": true, "rollout": {"timeout": "1s"}}`)
	s.machines[s.HostsOf("canary")[1]].SetNodeReady(false)
	s.says(s.awaitRollout(api.ReasonHalted), "default/canary", "Node")
	if got := s.cluster("shop").InEffect().ExtraArgs.APIServer["v"]; got != "1" {
		t.Errorf("shop has the verbosity %s", got)
	}
}

func TestNoChangeOfTemplateTakesAwayAGroupOrSnapshotsUnasked(t *testing.T) {
	s := newFleetSite(t, 2)
	with := func(group, more string) string {
		return "cluster: {controlPlane: {count: 1}, workers: [{name: " + group + ", count: 1}], " + more + "}, locked: [workers." + group + ".count]"
	}
	s.Must(s.tryTemplate(with("general", "")))
	s.Must(s.tryCluster("shop", "template: standard, workers: [{name: general, nodeLabels: {a: b}}]"))
	s.AwaitReason("shop", api.ReasonReady)
	s.says(s.tryTemplate(with("renamed", "")), "default/shop", `gives group "general" no hosts`)
	s.says(s.tryCluster("shop", "template: standard, workers: [{name: general, autoscale: {min: 9, max: 9}}]"), "locks spec.workers.general.autoscale")

	keeps := func(after string) {
		t.Helper()
		if s.awaitRollout(api.ReasonReady); s.cluster("shop").InEffect().Backup.Keep != 60 {
			t.Errorf("after %s it keeps %d snapshots", after, s.cluster("shop").InEffect().Backup.Keep)
		}
	}
	s.Must(s.tryTemplate(with("general", "backup: {keep: 60}")))
	keeps("the change")
	revision := s.steer(api.RolloutUndo).Revision
	keeps("an undo")
	if again := s.steer(api.RolloutUndo); again.Revision != revision {
		t.Errorf("a second undo has made revision %d", again.Revision)
	}
	s.Must(s.tryCluster("shop", "controlPlane: {count: 1}, workers: [{name: general, count: 1}]"))
	keeps("leaving the template")
}

func TestADeletedClusterComesBackAsItRanWhateverItsTemplateHasBecome(t *testing.T) {
	s := newFleetSite(t, 1)
	s.AddRelease("v1.32.0")
	s.AddRelease("v1.33.0")
	s.Must(s.tryTemplate("cluster: {version: v1.32.0, controlPlane: {count: 1}}"))
	s.Must(s.tryCluster("shop", "template: standard, metrics: none"))
	s.AwaitReason("shop", api.ReasonReady)
	s.DeleteCluster("shop")
	s.Must(s.tryTemplate("cluster: {version: v1.34.3, controlPlane: {count: 1}}, locked: [metrics]"))
	s.addClusters("other")

	bringBack(s.Site, "")
	s.AwaitReason("shop", api.ReasonUnschedulable)
	// This revision comes after the template's controller has seen the cluster.
	s.Must(s.tryTemplate("cluster: {version: v1.34.3, controlPlane: {count: 1}, backup: {keep: 3}}, locked: [metrics]"))
	if s.awaitRollout(api.ReasonReady); s.cluster("shop").InEffect().Version != "v1.32.0" {
		t.Fatalf("its snapshot is to be restored under %s", s.cluster("shop").InEffect().Version)
	}
	s.DeleteCluster("other")
	s.Eventually("it catches up", func() error { return wantEqual(s.cluster("shop").Status.Version, "v1.34.3") })
	if steps := record.SnapshotsOf(s.Records(), s.cluster("shop"), api.SnapshotUpgrade); !slices.ContainsFunc(steps, func(s *api.Snapshot) bool { return s.Status.Version == "v1.33.0" }) {
		t.Errorf("it has not gone through v1.33.0: %v", steps)
	}
}

func TestAClusterThatComesBackUnfitForItsTemplateHoldsUpNoOther(t *testing.T) {
	s := newFleetSite(t, 1)
	s.Must(s.tryTemplate("cluster: {controlPlane: {count: 1}}"))
	s.addClusters("shop")
	s.DeleteCluster("shop")
	s.Must(s.tryTemplate("cluster: {controlPlane: {count: 1}, network: {cni: none}}"))
	s.awaitRollout(api.ReasonReady)
	bringBack(s.Site, "")
	s.AwaitReason("shop", api.ReasonReady)
	s.Eventually("it is left out", func() error {
		return wantEqual(strings.Contains(s.awaitRollout(api.ReasonReady), "without default/shop"), true)
	})
	s.Must(s.tryTemplate("cluster: {controlPlane: {count: 1}, network: {cni: none}, metrics: none}"))
}

func TestAClosedWindowHidesNoFailingAddOn(t *testing.T) {
	s := newFleetSite(t, 1)
	s.putAddOn("good")
	s.Must(s.tryTemplate(withAddOn))
	s.addClusters("shop")
	s.putAddOn(simulated.FailingAddOn)
	s.AwaitReason("shop", api.ReasonAddOnFailing)
	s.PatchSpec("shop", fmt.Sprintf(`{"rollout": {"reboot": "now"}, "maintenance": {"window": {"days": [%q], "from": "02:00", "to": "03:00"}}}`, api.Weekdays[(time.Now().UTC().Weekday()+3)%7]))
	if cluster, _ := s.AwaitReason("shop", api.ReasonWaitingForWindow); meta.FindStatusCondition(cluster.Status.Conditions, api.Stalled) == nil {
		t.Fatalf("it has %+v", cluster.Status.Conditions)
	}
	s.putAddOn("mended")
	s.Eventually("the mended add-on comes at once", func() error { return wantEqual(s.addOnOf("shop"), "mended") })
}

func TestTheReleasesAddOnsWaitForTheWindow(t *testing.T) {
	s := newFleetSite(t, 1)
	s.AddRelease("v1.35.0", api.FileMetricsServer)
	s.AddRelease("v1.35.1", api.FileMetricsServer)
	program := func() string {
		return plan.ForHost(s.Records(), "h1").Node.Steward.AddOns.Metrics.Program
	}
	s.Must(s.tryCluster("shop", fmt.Sprintf(`version: v1.35.0, controlPlane: {count: 1}, maintenance: {window: {days: [%s], from: "02:00", to: "03:00"}}`, api.Weekdays[(time.Now().UTC().Weekday()+3)%7])))
	s.AwaitReason("shop", api.ReasonReady)
	before := program()
	s.PatchSpec("shop", `{"version": "v1.35.1"}`)
	if s.AwaitReason("shop", api.ReasonWaitingForWindow); program() != before {
		t.Error("metrics-server is replaced outside the window")
	}
	s.PatchSpec("shop", `{"maintenance": null}`)
	if s.AwaitReason("shop", api.ReasonReady); program() == before {
		t.Error("metrics-server is never replaced")
	}
}

func TestAnIssuerStaysPublishedWhileTokensHaveIt(t *testing.T) {
	s := newFleetSite(t, 1)
	s.Must(s.tryCluster("shop", "controlPlane: {count: 1}, serviceAccounts: {publishAt: 'https://old.example.com'}"))
	cluster, _ := s.AwaitReason("shop", api.ReasonReady)
	s.PatchSpec("shop", fmt.Sprintf(`{"serviceAccounts": null, "maintenance": {"window": {"days": [%q], "from": "02:00", "to": "03:00"}}}`, api.Weekdays[(time.Now().UTC().Weekday()+3)%7]))
	s.AwaitReason("shop", api.ReasonWaitingForWindow)
	s.says(visitWithToken(s.Site, s.First, "").expect(http.StatusOK, "GET", api.IssuersPath+string(cluster.UID)+"/.well-known/openid-configuration", ""), cluster.Status.ServiceAccountIssuer)
}

func TestAHostThatIsBeingGivenBackStaysNeedlessThroughAGrowth(t *testing.T) {
	s := newFleetSite(t, 3)
	s.Must(s.tryCluster("shop", fmt.Sprintf(autoscaled, 0, 2)))
	s.awaitSize(0, "no pod waits")
	s.setPods(1, 0)
	first := s.awaitSize(1, "no pod waits")[0]
	s.machines[first].BlockDrain(true)
	s.setPods(0, 0)
	needless := func() error { return wantEqual(fmt.Sprint(s.stewardsOrders().Needless), "["+first+"]") }
	s.Eventually("it is being drained", needless)
	s.setPods(1, 0)
	s.Eventually("the group grows", func() error { return wantEqual(s.cluster("shop").InEffect().Workers[0].Count, 1) })
	s.Must(needless())
	s.machines[first].BlockDrain(false)
	s.Eventually("it is forgotten", func() error { return wantEqual(len(s.cluster("shop").InEffect().Workers[0].RemoveFirst), 0) })

	s.PatchSpec("shop", `{"paused": true}`)
	s.setPods(2, 0)
	s.Eventually("the pod's wait is told", func() error {
		return wantEqual(meta.IsStatusConditionFalse(s.cluster("shop").Status.Conditions, api.ClusterAutoscaled), true)
	})
}

func (s fleetSite) stewardsOrders() protocol.Orders {
	view := s.Records()
	return plan.ForHost(view, record.AllocationFor(view, s.cluster("shop")).Steward).Node.Steward.Orders
}

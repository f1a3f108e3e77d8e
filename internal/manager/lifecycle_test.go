package manager_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/protocol"
)

// awaitWords waits until a condition of the cluster shop says all these words.
func awaitWords(s *managertest.Site, kind string, words ...string) {
	s.T.Helper()
	s.Eventually(fmt.Sprintf("%s says %q", kind, words), func() error {
		cluster, err := s.Clusters(metav1.NamespaceDefault).Get(s.T.Context(), "shop", metav1.GetOptions{})
		if err != nil {
			return err
		}
		c := meta.FindStatusCondition(cluster.Status.Conditions, kind)
		if c == nil || c.ObservedGeneration != cluster.Generation || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(c.Reason+": "+c.Message, w) }) {
			return fmt.Errorf("it is %+v", c)
		}
		return nil
	})
}

func expectHosts(s *managertest.Site, hosts ...string) {
	s.T.Helper()
	s.Eventually(fmt.Sprint("the cluster has ", hosts), func() error {
		if has := s.HostsOf("shop"); !slices.Equal(has, hosts) {
			return fmt.Errorf("it has %v", has)
		}
		return nil
	})
}

func TestTheControlPlaneGrowsShrinksAndIsReplacedAcrossAManagersRestart(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(6)
	s.CreateCluster("shop", 1, 0)
	s.AwaitReason("shop", api.ReasonReady)

	s.PatchSpec("shop", `{"controlPlane": {"count": 5}}`)
	s.StopManager()
	s.StartManager()
	if cluster, _ := s.AwaitReason("shop", api.ReasonReady); len(cluster.Status.APIServers) != 5 {
		t.Fatalf("the API servers are %v", cluster.Status.APIServers)
	}
	s.PatchSpec("shop", `{"controlPlane": {"count": 3, "removeFirst": ["h1", "h3"]}}`)
	s.AwaitReason("shop", api.ReasonReady)
	expectHosts(s, "h2", "h4", "h5")

	for _, name := range []string{"h2", "h4", "h5"} {
		// Without the cordon, which `host replace` also sets, the first to be wiped could take the place of the last.
		_, err := s.Hosts().Patch(t.Context(), name, types.MergePatchType, []byte(`{"spec": {"unschedulable": true}}`), metav1.PatchOptions{})
		s.Must(err)
		s.Must(s.ReplaceHost(t.Context(), name))
	}
	expectHosts(s, "h1", "h3", "h6")
	s.AwaitReason("shop", api.ReasonReady)
	awaitWords(s, api.ClusterQuorum, "every member")
	s.CheckStore(3)
}

func TestAMemberThatNeverStartsIsTakenOutAgain(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := s.AddHosts(4)
	s.CreateCluster("shop", 3, 0)
	s.AwaitReason("shop", api.ReasonReady)
	machines["h4"].OnPlan(func(node *protocol.Node) string {
		return map[bool]string{false: "etcd keeps exiting"}[node.ControlPlane.Etcd.Off]
	})
	s.PatchSpec("shop", `{"rollout": {"timeout": "2s"}}`)
	s.Must(s.ReplaceHost(t.Context(), "h1"))
	awaitWords(s, api.ClusterRolledOut, "h4 did not join etcd", "muster host replace h4")
	awaitWords(s, api.ClusterQuorum, "every member")
	if phase := s.AwaitHost("h1", "exists", managertest.IsConnected).Status.Phase; phase != api.HostClaimed {
		t.Fatalf("h1 is %s though it has no successor", phase)
	}
	machines["h4"].OnPlan(nil)
	expectHosts(s, "h2", "h3", "h4")
}

func TestADeadHostsStandbyStepsInThoughNoHostIsLeftToRefill(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := s.AddHosts(4)
	s.CreateCluster("shop", 1, 2)
	s.PatchSpec("shop", `{"workers": [{"name": "general", "count": 2, "standby": 1, "repair": {"after": "0s"}}]}`)
	s.AwaitReason("shop", api.ReasonReady)

	t.Log("a host that has only lost its agent stays")
	machines["h3"].StopAgent()
	s.AwaitHost("h3", "is silent", func(h *api.Host) bool { return !managertest.IsConnected(h) })
	machines["h2"].Kill()
	s.AwaitPhase("h2", api.HostQuarantined)
	s.AwaitHost("h4", "is active", func(h *api.Host) bool { return !h.Status.Claim.Standby })
	awaitWords(s, api.ClusterReady, "3 of 3 nodes")
	awaitWords(s, api.ClusterRolledOut, api.ReasonUnschedulable)
	s.AwaitPhase("h3", api.HostClaimed)

	t.Log("the dead host is wiped when it returns, and refills the group")
	machines["h3"].Start()
	machines["h2"].Start()
	s.AwaitReason("shop", api.ReasonReady)
	s.AwaitHost("h2", "stands by", func(h *api.Host) bool { return h.Status.Claim != nil && h.Status.Claim.Standby })
}

func TestAReplacementThatThePoolCannotMeetChangesNothing(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(2)
	s.CreateCluster("shop", 1, 1)
	s.AwaitReason("shop", api.ReasonReady)
	s.Must(s.ReplaceHost(t.Context(), "h2"))
	awaitWords(s, api.ClusterRolledOut, "no host can take the place of h2")
	awaitWords(s, api.ClusterReady, "2 of 2 nodes")
	s.Must(s.CancelReplacement(t.Context(), "h2"))
	s.AwaitReason("shop", api.ReasonReady)
	expectHosts(s, "h1", "h2")
}

func TestAnUpgradeKeepsItsOrderAndStopsAtTheFirstFailure(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := s.AddHosts(6)
	s.CreateCluster("shop", 3, 3)
	s.AwaitReason("shop", api.ReasonReady)
	s.AddRelease("v1.35.0")
	s.AddRelease("v1.35.1")
	next, err := s.Releases().Get(t.Context(), "v1.35.0", metav1.GetOptions{})
	s.Must(err)

	var mu sync.Mutex
	var order []string
	for name, machine := range machines {
		machine.OnPlan(func(node *protocol.Node) string {
			mu.Lock()
			defer mu.Unlock()
			for _, file := range node.Release.Files {
				if entry := string(protocol.TierOf(file.Name)) + " " + name; slices.Contains(next.Spec.Files, file) && !slices.Contains(order, entry) {
					order = append(order, entry)
				}
			}
			return map[bool]string{true: "kubelet keeps exiting"}[name == "h5" && node.Release.Version == "v1.35.0"]
		})
	}
	for version, words := range map[string]string{"v1.36.0": "skip a minor", "v1.33.4": "go back a minor"} {
		_, err := s.Clusters(metav1.NamespaceDefault).Patch(t.Context(), "shop", types.MergePatchType, []byte(`{"spec": {"version": "`+version+`"}}`), metav1.PatchOptions{})
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("moving to %s: %v", version, err)
		}
	}

	s.PatchSpec("shop", `{"version": "v1.35.0", "paused": true}`)
	awaitWords(s, api.ClusterRolledOut, "muster resume shop")
	s.PatchSpec("shop", `{"paused": false}`)
	awaitWords(s, api.ClusterRolledOut, "stopped at host h5", "kubelet keeps exiting")
	mu.Lock()
	want := "api h1,api h2,api h3,controllers h1,controllers h2,controllers h3,node h1,node h2,node h3,node h4,node h5"
	if got := strings.Join(order, ","); got != want {
		t.Errorf("the order was %s", got)
	}
	mu.Unlock()
	if taken := snapshotsCaused(s, api.SnapshotUpgrade); len(taken) != 1 || taken[0].Status.Version != managertest.Version {
		t.Errorf("the snapshots are %+v", taken)
	}
	if err := s.Releases().Delete(t.Context(), managertest.Version, metav1.DeleteOptions{}); err == nil {
		t.Error("the Release that h6 still runs was deleted")
	}

	t.Log("a corrected version reaches the failed host")
	s.PatchSpec("shop", `{"version": "v1.35.1"}`)
	if cluster, _ := s.AwaitReason("shop", api.ReasonReady); cluster.Status.Version != "v1.35.1" || cluster.Status.UpgradingTo != "" {
		t.Errorf("the status is %+v", cluster.Status)
	}
}

func TestAMistypedFlagStopsAtOneHostAndItsCorrectionGetsThrough(t *testing.T) {
	t.Parallel()
	for _, count := range []int32{1, 3} {
		s := managertest.NewSite(t)
		var given sync.Map
		for name, machine := range s.AddHosts(int(count)) {
			machine.OnPlan(func(node *protocol.Node) string {
				if !strings.Contains(fmt.Sprint(node.Options), "mistyped") {
					return ""
				}
				given.Store(name, true)
				return "kube-apiserver keeps exiting"
			})
		}
		s.CreateCluster("shop", count, 0)
		s.AwaitReason("shop", api.ReasonReady)
		s.PatchSpec("shop", `{"extraArgs": {"apiServer": {"mistyped": "1"}}}`)
		awaitWords(s, api.ClusterRolledOut, "stopped at host h1")
		s.PatchSpec("shop", `{"extraArgs": {"apiServer": {"mistyped": null, "v": "2"}}}`)
		s.AwaitReason("shop", api.ReasonReady)
		if _, reached := given.Load("h2"); reached {
			t.Error("the flag went on to h2")
		}
	}
}

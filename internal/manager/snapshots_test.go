package manager_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/protocol"
)

func snapshotsOf(s *managertest.Site) []api.Snapshot {
	s.T.Helper()
	list, err := s.Snapshots(metav1.NamespaceDefault).List(s.T.Context(), metav1.ListOptions{})
	s.Must(err)
	return list.Items
}

func awaitSnapshot(s *managertest.Site, what string, fits func(api.Snapshot) bool) (found api.Snapshot) {
	s.T.Helper()
	s.Eventually("there is "+what, func() error {
		taken := snapshotsOf(s)
		i := slices.IndexFunc(taken, fits)
		if i < 0 {
			return fmt.Errorf("there are %+v", taken)
		}
		found = taken[i]
		return nil
	})
	return found
}

func takeSnapshot(s *managertest.Site) api.Snapshot {
	s.T.Helper()
	order, err := s.OrderSnapshot(s.T.Context(), metav1.NamespaceDefault, "shop")
	s.Must(err)
	return awaitSnapshot(s, order.Name, func(found api.Snapshot) bool { return found.Name == order.Name })
}

func TestSnapshotsAreScheduledPrunedAndOutliveTheirClusterAndAManager(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	second := s.AddManager("m2")
	machines := s.AddHosts(1)
	keys := make(chan string, 1000)
	machines["h1"].OnPlan(func(node *protocol.Node) string {
		all := node.ControlPlane.EncryptionKeys()
		keys <- string(all[len(all)-1])
		return ""
	})
	s.CreateCluster("shop", 1, 0)
	s.PatchSpec("shop", `{"backup": {"every": "8760h", "keep": 1}}`)
	scheduled := awaitSnapshot(s, "a scheduled one", func(found api.Snapshot) bool { return found.Status.Cause == api.SnapshotScheduled })
	awaitWords(s, api.ClusterBackedUp, scheduled.Name)
	takeSnapshot(s)
	last := takeSnapshot(s)
	if taken := snapshotsOf(s); len(taken) != 2 {
		t.Errorf("wanted one snapshot of each cause, and there are %+v", taken)
	}

	s.DeleteCluster("shop")
	s.First.Kill()
	s.Client = second.Client
	file, err := s.SnapshotFile(t.Context(), metav1.NamespaceDefault, last.Name)
	s.Must(err)
	if content, err := io.ReadAll(file); err != nil || int64(len(content)) != last.Status.Size {
		t.Errorf("the file has %d of %d bytes: %v", len(content), last.Status.Size, err)
	}
	s.Must(file.Close())

	t.Log("a new cluster that is restored from it gets the key to its Secrets")
	s.CreateCluster("shop", 1, 0)
	s.AwaitReason("shop", api.ReasonReady)
	s.Must(s.RestoreCluster(t.Context(), metav1.NamespaceDefault, "shop", api.RestoreRequest{Snapshot: last.Name}))
	s.AwaitReason("shop", api.ReasonReady)
	var history []string
	for len(keys) > 0 {
		history = append(history, <-keys)
	}
	if history = slices.Compact(history); len(history) != 3 || history[0] != history[2] {
		t.Errorf("wanted the old key, a new one and the old one again; the host had %d keys", len(history))
	}
}

func TestLostQuorumIsAConditionUntilAnOperatorRestores(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := s.AddHosts(5)
	s.CreateCluster("shop", 3, 0)
	s.PatchSpec("shop", `{"controlPlane": {"repair": {"mode": "replace", "after": "0s"}}}`)
	s.AwaitReason("shop", api.ReasonReady)
	restore := func(request api.RestoreRequest) error {
		return s.RestoreCluster(t.Context(), metav1.NamespaceDefault, "shop", request)
	}
	refused := func(request api.RestoreRequest, words string) {
		t.Helper()
		if err := restore(request); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("restoring from %+v: wanted %q, got %v", request, words, err)
		}
	}
	refused(api.RestoreRequest{Member: "h1"}, "has its quorum")
	refused(api.RestoreRequest{Snapshot: "none"}, "no snapshot")
	refused(api.RestoreRequest{}, "either")

	machines["h1"].PowerOff()
	machines["h2"].PowerOff()
	machines["h1"].Kill()
	machines["h2"].Kill()
	awaitWords(s, api.ClusterQuorum, api.ReasonQuorumLost, "muster restore --cluster shop")
	awaitWords(s, api.ClusterRepaired, "has no BMC")
	expectHosts(s, "h1", "h2", "h3")
	refused(api.RestoreRequest{Member: "h1"}, "does not answer")

	s.Must(restore(api.RestoreRequest{Member: api.RestoreBestMember}))
	s.AwaitPhase("h1", api.HostQuarantined)
	s.AwaitPhase("h2", api.HostQuarantined)
	if cluster, _ := s.AwaitReason("shop", api.ReasonReady); len(cluster.Status.APIServers) != 3 {
		t.Errorf("the API servers are %v", cluster.Status.APIServers)
	}
}

func TestNoOtherHostGetsASnapshotOrPassesOneOff(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := s.AddHosts(2)
	s.CreateCluster("shop", 1, 1)
	s.AwaitReason("shop", api.ReasonReady)
	taken := takeSnapshot(s)
	steward, worker := visitWithTLS(s, credentialsOf(s, machines["h1"])), visitWithTLS(s, credentialsOf(s, machines["h2"]))
	worker.expect(http.StatusForbidden, http.MethodGet, protocol.FilesPath+taken.Status.Digest, "")

	machines["h1"].StopAgent()
	order, err := s.OrderSnapshot(t.Context(), metav1.NamespaceDefault, "shop")
	s.Must(err)
	kubelet := "kubelet " + managertest.Version
	path := fmt.Sprintf("%s%s/sha256:%x", protocol.SnapshotsPath, order.Name, sha256.Sum256([]byte(kubelet)))
	worker.expect(http.StatusForbidden, http.MethodPut, path, kubelet)
	steward.expect(http.StatusBadRequest, http.MethodPut, path, kubelet)
}

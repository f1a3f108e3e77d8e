package manager_test

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// keyWatch sees every plan that the hosts take up, and fails the test when two of them would not understand each other.
type keyWatch struct {
	t     testing.TB
	mu    sync.Mutex
	nodes map[string]*protocol.Node
}

func watchKeys(s *trustSite) *keyWatch {
	w := &keyWatch{t: s.T, nodes: map[string]*protocol.Node{}}
	for _, machine := range s.machines {
		machine.OnPlan(w.see)
	}
	return w
}

func hasKey(keys [][]byte, key []byte) bool {
	return slices.ContainsFunc(keys, func(k []byte) bool { return bytes.Equal(k, key) })
}

func acceptsTokensOf(plane *protocol.ControlPlane, private string) bool {
	key, _ := pki.ParseKey(private)
	return plane.ServiceAccountKey == private || slices.Contains(plane.OtherTokenKeys, key.PublicPEM())
}

func (w *keyWatch) see(node *protocol.Node) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.nodes[node.Self.Name]
	w.nodes[node.Self.Name] = node
	restarts := before != nil && before.Claim == node.Claim && before.Restarts[protocol.TierNode] != node.Restarts[protocol.TierNode]
	for _, a := range w.nodes {
		for _, b := range w.nodes {
			if a.ControlPlane == nil || b.ControlPlane == nil || a.ClusterUID != node.ClusterUID || b.ClusterUID != node.ClusterUID {
				continue
			}
			if !acceptsTokensOf(a.ControlPlane, b.ControlPlane.ServiceAccountKey) || !hasKey(a.ControlPlane.EncryptionKeys(), b.ControlPlane.EncryptionKey) {
				w.t.Errorf("at stage %d, %s uses a key that %s does not accept", node.Trust.Stage, b.Self.Name, a.Self.Name)
			}
			if !hasKey([][]byte{a.Front.Key, a.Front.OtherKey}, b.Front.Key) {
				w.t.Errorf("at stage %d, %s does not hear %s in the election", node.Trust.Stage, a.Self.Name, b.Self.Name)
			}
			if restarts && a.ControlPlane.ServiceAccountKey != b.ControlPlane.ServiceAccountKey {
				w.t.Errorf("the kubelet of %s restarts while an API server still signs with the old key", node.Self.Name)
			}
		}
	}
	return ""
}

// planes returns the last plans of the control-plane hosts of a cluster that is rolled out.
func (w *keyWatch) planes(s *trustSite) (nodes []*protocol.Node) {
	cluster, _ := s.AwaitReason("shop", api.ReasonReady)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, node := range w.nodes {
		if node.ControlPlane != nil && node.ClusterUID == string(cluster.UID) {
			nodes = append(nodes, node)
		}
	}
	if len(nodes) != 3 {
		w.t.Fatalf("%d control-plane hosts have had a plan", len(nodes))
	}
	return nodes
}

func (s *trustSite) authorities() *record.ClusterAuthorities {
	view := s.Records()
	return record.Authorities.Get(view, string(record.Clusters.Get(view, "default/shop").UID))
}

func (s *trustSite) rotate(request api.RotateRequest) {
	s.T.Helper()
	_, err := s.RotateAuthority(s.T.Context(), "default", "shop", request)
	s.Must(err)
}

func (s *trustSite) setOutdated(host string, outdated bool) {
	s.machines[host].StopAgent()
	s.machines[host].SetOutdated(outdated)
	s.machines[host].Start()
	s.AwaitHost(host, "says what its agent can do", func(h *api.Host) bool { return h.Status.Certificates.RotatesKeys != outdated })
}

func TestRotationReplacesTheKeysAndEverySnapshotStillRestores(t *testing.T) {
	s := newTrustSite(t)
	w, old := watchKeys(s), s.authorities()
	before := takeSnapshot(s.Site)

	t.Log("it waits for an agent of the release")
	s.setOutdated(s.plane, true)
	s.rotate(api.RotateRequest{JumpHostKey: true})
	s.awaitCondition(api.ClusterAuthorityRotated, api.ReasonReissuing, "the agent of "+s.plane+" is too old")
	s.awaitCondition(api.ClusterAuthorityRotated, api.ReasonReissuing, "`muster upgrade agents`")

	t.Log("a worker that fails to restart holds it while Secrets may have either key")
	s.machines[s.worker].OnPlan(func(node *protocol.Node) string {
		if w.see(node); node.Restarts[protocol.TierNode] > 0 {
			return "broken"
		}
		return ""
	})
	s.setOutdated(s.plane, false)
	s.awaitCondition(api.ClusterAuthorityRotated, api.ReasonRestartingPrograms, "broken")
	during := takeSnapshot(s.Site)
	s.StopManager()
	s.StartManager()
	s.machines[s.worker].StopAgent()
	s.machines[s.worker].OnPlan(w.see)
	s.machines[s.worker].Start()
	s.awaitCondition(api.ClusterAuthorityRotated, api.ReasonReady, "new CAs and keys")
	for _, node := range w.planes(s) {
		plane := node.ControlPlane
		if acceptsTokensOf(plane, old.ServiceAccountKey) || hasKey(plane.EncryptionKeys(), old.EncryptionKey) || hasKey([][]byte{node.Front.Key, node.Front.OtherKey}, old.ElectionKey) {
			t.Errorf("%s still has an old key", node.Self.Name)
		}
	}
	present, after := s.authorities(), takeSnapshot(s.Site)
	if bytes.Equal(present.JumpHostSeed, old.JumpHostSeed) || !bytes.Equal(present.Keyring.DigestKey, old.EncryptionKey) {
		t.Error("the jump host should have a new key, and the Apps' digests their old one")
	}

	restore := func(snapshot api.Snapshot) error {
		return s.RestoreCluster(t.Context(), "default", "shop", api.RestoreRequest{Snapshot: snapshot.Name})
	}
	expect := func(when string, needs ...[]byte) {
		t.Helper()
		for _, node := range w.planes(s) {
			plane := node.ControlPlane
			if acceptsTokensOf(plane, old.ServiceAccountKey) || !bytes.Equal(plane.EncryptionKey, present.EncryptionKey) {
				t.Errorf("a snapshot from %s has brought a retired key back into use on %s", when, node.Self.Name)
			}
			if slices.ContainsFunc(needs, func(key []byte) bool { return !hasKey(plane.EncryptionKeys(), key) }) {
				t.Errorf("%s cannot read the Secrets of a snapshot from %s", node.Self.Name, when)
			}
		}
	}
	s.setOutdated(s.plane, true)
	failsSaying(t, restore(before), "`muster upgrade agents`")
	s.setOutdated(s.plane, false)
	for _, c := range []struct {
		when     string
		snapshot api.Snapshot
		needs    [][]byte
	}{
		{"before", before, [][]byte{old.EncryptionKey}},
		{"after", after, [][]byte{present.EncryptionKey}},
		{"the middle", during, [][]byte{old.EncryptionKey, present.EncryptionKey}},
	} {
		s.Must(restore(c.snapshot))
		expect(c.when, c.needs...)
	}

	t.Log("an agent of the release joins no control plane that has such keys")
	s.machines["h5"] = s.AddHosts(1)["h5"]
	s.machines["h5"].SetOutdated(true)
	s.machines["h5"].OnPlan(func(node *protocol.Node) string {
		if node.ControlPlane != nil && node.Self.ServesAPI() && record.HasOutdatedAgent(s.Records(), record.Claim{Host: "h5", UID: node.Claim}) {
			t.Error("it is told to run an API server")
		}
		return w.see(node)
	})
	s.Must(s.ReplaceHost(t.Context(), s.plane))
	s.awaitCondition(api.ClusterCertificatesValid, api.ReasonAgentOutdated, "h5")
	s.setOutdated("h5", false)
	s.AwaitPhase(s.plane, api.HostAvailable)
	s.AwaitReason("shop", api.ReasonReady)

	s.DeleteCluster("shop")
	s.Must(restore(before))
	s.AwaitReason("shop", api.ReasonReady)
	deleted := present.EncryptionKey
	if present = s.authorities(); hasKey([][]byte{old.EncryptionKey, deleted}, present.EncryptionKey) {
		t.Error("the cluster that was brought back encrypts with a key of one of its snapshots")
	}
	expect("before, as a deleted cluster", old.EncryptionKey)
}

func TestARotationBegunInFormat1FinishesWithoutNewAgents(t *testing.T) {
	t.Parallel()
	s := &trustSite{Site: managertest.NewSiteAtFormat(t, 1)}
	s.machines = s.AddHosts(1)
	s.machines["h1"].SetOutdated(true)
	s.CreateCluster("shop", 1, 0)
	s.AwaitReason("shop", api.ReasonReady)
	old := s.authorities()
	s.silence("h1")
	s.rotate(api.RotateRequest{})
	s.awaitCondition(api.ClusterAuthorityRotated, api.ReasonReissuing, "step 1 of 4")
	s.RaiseFormat()
	s.machines["h1"].Start()
	s.awaitCondition(api.ClusterAuthorityRotated, api.ReasonReady, "run `muster rotate ca shop -n default` again")
	if now := s.authorities(); now.ServiceAccountKey != old.ServiceAccountKey || now.Cluster == old.Cluster {
		t.Error("only the CAs should be new")
	}
}

func TestTheOldKeysStayWhileASnapshotIsOnItsWay(t *testing.T) {
	s := newTrustSite(t)
	hold := make(chan struct{})
	release := sync.OnceFunc(func() { close(hold) })
	defer release()
	for _, machine := range s.machines {
		machine.OnPlan(func(node *protocol.Node) string {
			if node.Steward != nil && node.Steward.Orders.Rewrite != (protocol.Rewrite{}) {
				<-hold
			}
			return ""
		})
	}
	old := s.authorities()
	s.rotate(api.RotateRequest{})
	s.awaitCondition(api.ClusterAuthorityRotated, api.ReasonRewritingSecrets, "to rewrite the Secrets")
	order, err := s.OrderSnapshot(t.Context(), "default", "shop")
	s.Must(err)
	release()
	s.awaitCondition(api.ClusterAuthorityRotated, api.ReasonReady, "")
	s.Eventually("the snapshot has the old key", func() error {
		if keys := record.SnapshotKeys.Get(s.Records(), "default/"+order.Name); keys == nil || !hasKey(keys.EncryptionKeys(), old.EncryptionKey) {
			return fmt.Errorf("it has arrived: %t", keys != nil)
		}
		return nil
	})
}

package steward

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/kubewatch"
	"github.com/muster/muster/internal/protocol"
)

// leavingNode returns a steward with the order to remove h2, which is cordoned already. Its cache of volumes never learns of a change.
func leavingNode(t *testing.T, erase ...string) *steward {
	client := fake.NewSimpleClientset(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "h2", Annotations: map[string]string{drainStarted: time.Now().Add(-time.Hour).UTC().Format(time.RFC3339)}},
		Spec:       corev1.NodeSpec{Unschedulable: true},
	})
	client.PrependWatchReactor("persistentvolumes", clienttesting.DefaultWatchReactor(watch.NewFake(), nil))
	s := &steward{client: client, watches: startWatches(client), writes: writes.NewPacer(t.Context(), client, func() {}), node: &protocol.Node{
		Peers: []protocol.Peer{{Name: "h2", Group: "general", Leaving: true}},
		Steward: &protocol.Steward{
			Orders: protocol.Orders{Remove: []string{"h2"}, Erase: erase, DrainTimeout: protocol.NoDrainTimeout},
			Inside: protocol.Inside{Hosts: map[string]protocol.HostMarks{"h2": {Claim: "c2"}}},
		},
	}}
	t.Cleanup(s.stop)
	if _, err := s.volumes.Cached(t.Context()); err != nil || !kubewatch.AwaitListed(t.Context(), s.nodes) {
		t.Fatal("the caches do not fill: ", err)
	}
	return s
}

func (s *steward) removes(t *testing.T) bool {
	t.Helper()
	var found findings
	if s.ensureNodes(t.Context(), &found); found.failures != nil {
		t.Fatal(found.failures)
	}
	s.writes.Wait()
	_, err := s.client.CoreV1().Nodes().Get(t.Context(), "h2", metav1.GetOptions{})
	return err != nil
}

func TestANodeStaysForAVolumeThatTheCacheHasNotSeen(t *testing.T) {
	for _, erase := range [][]string{nil, {"h2"}} {
		s := leavingNode(t, erase...)
		_, err := s.client.CoreV1().PersistentVolumes().Create(t.Context(), &corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: "late"},
			Spec: corev1.PersistentVolumeSpec{
				ClaimRef: &corev1.ObjectReference{Namespace: "shop", Name: "db", UID: "db"},
				NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
					MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: []string{"h2"}}},
				}}}},
			},
		}, metav1.CreateOptions{})
		if err != nil {
			t.Fatal(err)
		}
		if removed := s.removes(t); removed != (erase != nil) {
			t.Errorf("with the order to erase %v, the Node is removed: %t", erase, removed)
		}
	}
}

func TestOnlyATimeoutThatWasSetEndsADrain(t *testing.T) {
	s := leavingNode(t)
	for name, pod := range map[string]corev1.PodSpec{"stuck": {}, "returned": {Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}}} {
		now := metav1.Now()
		pod.NodeName = "h2"
		if _, err := s.client.CoreV1().Pods("shop").Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: now, DeletionTimestamp: &now}, Spec: pod,
		}, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	if s.removes(t) || len(s.overrides) > 0 {
		t.Fatalf("the drain ended by itself: %v", s.overrides)
	}
	s.node.Steward.Orders.DrainTimeout = time.Minute
	if !s.removes(t) || len(s.overrides) != 1 || s.overrides[0].Why != "pod shop/stuck is ending" {
		t.Fatalf("the overrides are %v", s.overrides)
	}
}

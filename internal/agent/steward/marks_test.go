package steward

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

func TestMarksLeaveWithTheSpecAndOthersStay(t *testing.T) {
	node := &corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: "a", Effect: corev1.TaintEffectNoExecute}}}}
	node.Labels = map[string]string{"theirs": "1"}
	step := func(group protocol.GroupMarks, host map[string]string, want string) {
		t.Helper()
		s := &steward{node: &protocol.Node{ControlPlane: &protocol.ControlPlane{EncryptionKey: []byte("key")}, Steward: &protocol.Steward{Inside: protocol.Inside{
			Groups: map[string]protocol.GroupMarks{"web": group}, Hosts: map[string]protocol.HostMarks{"h1": {Labels: host}},
		}}}}
		s.mark(node, protocol.Peer{Name: "h1", Group: "web"})
		got := fmt.Sprint(node.Labels)
		for _, taint := range node.Spec.Taints {
			got += " " + taint.ToString()
		}
		if got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
	marks := func(value string) protocol.GroupMarks {
		return protocol.GroupMarks{Labels: map[string]string{"a": value}, Taints: []api.Taint{{Key: "a", Value: value, Effect: corev1.TaintEffectNoSchedule}}}
	}
	step(marks("1"), map[string]string{"a": "host", "rack": "r1"}, "map[a:1 rack:r1 theirs:1] a:NoExecute a=1:NoSchedule")
	step(marks("2"), nil, "map[a:2 theirs:1] a:NoExecute a=2:NoSchedule")
	step(protocol.GroupMarks{}, nil, "map[theirs:1] a:NoExecute")

	t.Log("a kubelet cannot have the steward remove a taint for it")
	step(marks("1"), nil, "map[a:1 theirs:1] a:NoExecute a=1:NoSchedule")
	node.Annotations[annotationMarks] = "theirs,a:NoExecute," + node.Annotations[annotationMarks]
	step(marks("1"), nil, "map[a:1 theirs:1] a:NoExecute a=1:NoSchedule")
}

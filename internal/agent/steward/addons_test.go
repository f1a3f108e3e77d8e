package steward

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

func TestWhichNodesRunTheIngress(t *testing.T) {
	routed, near := []protocol.Announced{{Address: netip.MustParseAddr("192.0.2.1"), BGP: true}}, []protocol.Announced{{Address: netip.MustParseAddr("10.0.1.200")}}
	// Each node is its name, whose digit is its rack, and what is special about it.
	for _, c := range []struct {
		nodes     string
		addresses []protocol.Announced
		want      string
	}{
		{"a1 b1 c1 d2 e3", routed, "a1 d2 e3"},
		{"a1 b1 c2 d3", near, "a1 b1"},
		{"a1 b1,chosen c1,chosen d2,own e3", routed, "b1 c1 d2"},
		{"a1,chosen,cordoned b2,chosen c3,chosen d1", routed, "b2 c3 d1"},
		{"a1,chosen,cordoned b2,chosen c3,chosen", routed, "a1 b2 c3"},
		{"a1,tainted b2,tainted c3", routed, "a1 c3"},
		{"a1,tainted b2 c3", routed, "b2 c3"},
	} {
		plan, nodes := &protocol.Node{Steward: &protocol.Steward{Inside: protocol.Inside{Hosts: map[string]protocol.HostMarks{}}}}, map[string]*corev1.Node{}
		for i, text := range strings.Fields(c.nodes) {
			name := text[:2]
			node := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}}
			for _, value := range []string{chosen, "own"} {
				if strings.Contains(text, value) {
					node.Labels = map[string]string{labelIngress: value}
				}
			}
			if node.Spec.Unschedulable = strings.Contains(text, "cordoned"); strings.Contains(text, "tainted") {
				node.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
			}
			nodes[name], plan.Steward.Inside.Hosts[name] = node, protocol.HostMarks{Labels: map[string]string{"rack": name[1:]}}
			plan.Peers = append(plan.Peers, protocol.Peer{Name: name, Addresses: []netip.Prefix{netip.MustParsePrefix(fmt.Sprintf("10.0.%s.%d/24", name[1:], i+1))}})
		}
		if got := strings.Join(slices.Sorted(slices.Values(chooseIngressNodes(plan, nodes, c.addresses))), " "); got != c.want {
			t.Errorf("of %s it takes %s, want %s", c.nodes, got, c.want)
		}
	}
}

func TestAHostNameLeadsToTheAppThatHadItFirst(t *testing.T) {
	app := func(name string, scope api.Scope) protocol.App {
		return protocol.App{Name: name, UID: name, Spec: &api.AppSpec{Containers: []api.Container{{Ports: []api.Port{{Port: 80, Scope: scope, Host: "shop.example.com"}}}}}}
	}
	node := &protocol.Node{Steward: &protocol.Steward{Apps: []protocol.App{app("first", api.ScopeSite), app("second", api.ScopePublic)}}}
	if made, conflict := ingressesFor(node, node.Steward.Apps[0]); len(made) != 1 || made[0].Annotations[middlewares] == "" || conflict != "" {
		t.Errorf("the first gets %v, %q", made, conflict)
	}
	if made, conflict := ingressesFor(node, node.Steward.Apps[1]); len(made) > 0 || !strings.Contains(conflict, "App first") {
		t.Errorf("the second gets %v, %q", made, conflict)
	}
}

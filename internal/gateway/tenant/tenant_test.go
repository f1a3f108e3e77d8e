package tenant

import (
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
)

func slice(namespace string, conditions discoveryv1.EndpointConditions, addresses ...string) *discoveryv1.EndpointSlice {
	s := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: map[string]string{discoveryv1.LabelServiceName: "web"}},
		Ports:      []discoveryv1.EndpointPort{{Name: new("other"), Port: new(int32(9))}, {Name: new("http"), Port: new(int32(8080))}},
	}
	for _, address := range addresses {
		s.Endpoints = append(s.Endpoints, discoveryv1.Endpoint{Addresses: []string{address}, Conditions: conditions})
	}
	return s
}

func web() *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Name: "http", Port: 80, Protocol: "TCP"}}},
		Status: corev1.ServiceStatus{LoadBalancer: corev1.LoadBalancerStatus{Ingress: []corev1.LoadBalancerIngress{
			{Ports: []corev1.PortStatus{{Port: 80, Protocol: "TCP"}}},
		}}},
	}
}

func TestPortsLeadToTheEndpointsThatTakeConnections(t *testing.T) {
	var ready discoveryv1.EndpointConditions
	starting := discoveryv1.EndpointConditions{Ready: new(false)}
	ending := discoveryv1.EndpointConditions{Ready: new(false), Serving: new(true), Terminating: new(true)}
	others := []*discoveryv1.EndpointSlice{
		slice("shop", ending, "10.1.0.9"), slice("shop", starting, "10.1.0.8"), slice("elsewhere", ready, "10.1.0.7"),
		slice("shop", ready, "web.example", "127.0.0.1", "fd00::1%x }; flush ruleset"),
	}
	for want, all := range map[string][]*discoveryv1.EndpointSlice{
		"10.1.0.9:8080":               others,
		"10.1.0.1:8080 10.1.0.2:8080": append(others, slice("shop", ready, "10.1.0.2", "10.1.0.1"), slice("shop", ready, "10.1.0.1")),
	} {
		var got []string
		for _, endpoint := range digest("", []*corev1.Service{web()}, all, nil).Services[0].Ports[0].Endpoints {
			got = append(got, endpoint.Address.String())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestOnlyGrantedPortsAreBalanced(t *testing.T) {
	for what, c := range map[string]struct {
		change  func(*corev1.Service)
		granted bool
	}{
		"as granted":       {func(*corev1.Service) {}, true},
		"renumbered since": {func(s *corev1.Service) { s.Spec.Ports[0].Port = 81 }, false},
		"of another class": {func(s *corev1.Service) { s.Spec.LoadBalancerClass = new("example.com/other") }, false},
		"of another type":  {func(s *corev1.Service) { s.Spec.Type = corev1.ServiceTypeNodePort }, false},
	} {
		service := web()
		if c.change(service); digestService(service, nil).Ports[0].Granted != c.granted {
			t.Errorf("a Service that is %s: want granted to be %t", what, c.granted)
		}
	}
}

func TestStateSurvivesOnDisk(t *testing.T) {
	open, limited, closed := web(), web(), web()
	open.Name, limited.Name, closed.Name = "a", "b", "c"
	limited.Annotations = map[string]string{corev1.AnnotationLoadBalancerSourceRangesKey: "10.0.0.1/8, fd00::/64"}
	closed.Spec.LoadBalancerSourceRanges = []string{"010.0.0.0/8"}
	well := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}}
	path := filepath.Join(t.TempDir(), "state.json")
	if err := digest("", []*corev1.Service{closed, open, limited}, nil, []*corev1.Node{well, {ObjectMeta: metav1.ObjectMeta{Name: "w2"}}}).Save(path); err != nil {
		t.Fatal(err)
	}
	ports := []Port{{Name: "http", Protocol: api.TCP, Number: 80, Granted: true}}
	want := &State{Unready: []string{"w2"}, Services: []Service{
		{Namespace: "shop", Name: "a", Ports: ports},
		{Namespace: "shop", Name: "b", Ports: ports, Sources: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("fd00::/64")}},
		{Namespace: "shop", Name: "c", Ports: ports, Sources: []netip.Prefix{}},
	}}
	if got, err := Load(path); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v: %v", got, want, err)
	}

	_ = os.WriteFile(path, []byte(`{"format": 2}`), 0o600)
	if _, err := Load(path); err == nil || !strings.Contains(err.Error(), "newer Muster") {
		t.Errorf("a newer format gives %v", err)
	}
}

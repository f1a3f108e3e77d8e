package steward

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/protocol"
)

// balancedCluster is a steward whose watch shows the Services as they were at the last sync.
type balancedCluster struct {
	*testing.T
	*steward
	fake     *fake.Clientset
	versions int
}

func newBalancedCluster(t *testing.T) *balancedCluster {
	client := fake.NewSimpleClientset()
	return &balancedCluster{T: t, fake: client, steward: &steward{client: client, node: &protocol.Node{
		Network: protocol.Network{APIPort: 6443},
		Front:   &protocol.Front{Address: netip.MustParseAddr("10.0.0.200"), Candidates: []protocol.Candidate{{Name: "g1"}, {Name: "g2"}}},
		Peers: []protocol.Peer{
			{Name: "g1", Addresses: []netip.Prefix{netip.MustParsePrefix("10.0.0.1/24"), netip.MustParsePrefix("fd00::1/64")}},
			{Name: "g2", Addresses: []netip.Prefix{netip.MustParsePrefix("10.0.0.2/24")}},
			{Name: "w1", Addresses: []netip.Prefix{netip.MustParsePrefix("10.0.0.3/24")}},
		},
	}}}
}

func balanced(name string, born int64, transport corev1.Protocol, ports ...int32) *corev1.Service {
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name), CreationTimestamp: metav1.Unix(born, 0)},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol}},
	}
	for _, port := range ports {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{Port: port, Protocol: transport})
	}
	return service
}

func (c *balancedCluster) add(services ...*corev1.Service) {
	for _, service := range services {
		if err := c.fake.Tracker().Add(service); err != nil {
			c.Fatal(err)
		}
	}
}

func (c *balancedCluster) list() []corev1.Service {
	list, _ := c.client.CoreV1().Services("").List(c.Context(), metav1.ListOptions{})
	return list.Items
}

// listedInformer has listed what is in its index, and watches nothing.
type listedInformer struct {
	cache.SharedIndexInformer
	index cache.Indexer
}

func (l listedInformer) GetIndexer() cache.Indexer { return l.index }

func (l listedInformer) HasSyncedChecker() cache.DoneChecker { return l }

func (listedInformer) Name() string { return "listed" }

func (listedInformer) Done() <-chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}

// settle returns the ports that are held. It checks that a further pass writes nothing, whether or not the watch has caught up.
func (c *balancedCluster) settle() (held []protocol.Port) {
	c.Helper()
	for pass, synced := range []bool{true, false, true} {
		if synced {
			index := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{})
			for _, service := range c.list() {
				c.versions++
				service.ResourceVersion = fmt.Sprint(c.versions)
				_ = index.Add(&service)
			}
			c.watches = &watches{services: listedInformer{index: index}}
		}
		// Each pass is under a new plan.
		c.steward = &steward{watches: c.watches, client: c.client, node: c.node, writes: writes.NewPacer(c.Context(), c.client, func() {})}
		c.fake.ClearActions()
		var err error
		var found findings
		if held, err = c.balancers.pass(c.Context(), c.steward, &found); err != nil || found.failures != nil {
			c.Fatal(err, found.failures)
		}
		c.writes.Wait()
		if actions := c.fake.Actions(); pass > 0 && len(actions) > 0 {
			c.Fatalf("pass %d writes again: %v", pass, actions)
		}
	}
	return held
}

// expect takes, for each Service, its addresses and ports.
func (c *balancedCluster) expect(want ...string) {
	c.Helper()
	c.settle()
	var got []string
	for _, service := range c.list() {
		line := service.Name
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			line += " " + ingress.IP
			for _, port := range ingress.Ports {
				line += fmt.Sprintf(" %d/%s", port.Port, port.Protocol)
			}
		}
		if len(service.Status.Conditions) > 0 {
			line += " refused"
		}
		got = append(got, line)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		c.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func (c *balancedCluster) warned(service, words string) {
	c.Helper()
	events, _ := c.client.CoreV1().Events("shop").List(c.Context(), metav1.ListOptions{})
	if !slices.ContainsFunc(events.Items, func(e corev1.Event) bool {
		return e.InvolvedObject.Name == service && e.Type == corev1.EventTypeWarning && strings.Contains(e.Message, words)
	}) {
		c.Errorf("no event on %s says %q: %v", service, words, events.Items)
	}
}

func TestAPortHasOneService(t *testing.T) {
	c := newBalancedCluster(t)
	c.add(balanced("b-old", 10, "TCP", 80), balanced("a-new", 20, "TCP", 80, 81), balanced("udp", 30, "UDP", 80))
	c.expect("a-new 10.0.0.200 81/TCP refused", "b-old 10.0.0.200 80/TCP", "udp 10.0.0.200 80/UDP")
	c.warned("a-new", "port 80/TCP is taken by Service shop/b-old")
	if held := c.settle(); len(held) != 3 {
		t.Errorf("the steward reports %v", held)
	}

	t.Log("a port is not taken from its holder, however old the Service that asks")
	c.add(balanced("oldest", 1, "TCP", 81))
	c.expect("a-new 10.0.0.200 81/TCP refused", "b-old 10.0.0.200 80/TCP", "oldest refused", "udp 10.0.0.200 80/UDP")

	t.Log("a port that comes free is passed on, and an App wins even over a holder")
	_ = c.client.CoreV1().Services("shop").Delete(t.Context(), "b-old", metav1.DeleteOptions{})
	c.node.Front.Published = []protocol.PublishedPort{{Port: protocol.Port{Number: 80, Protocol: api.UDP}}}
	c.expect("a-new 10.0.0.200 80/TCP 81/TCP", "oldest refused", "udp refused")
	c.warned("udp", "taken by an App")
}

func TestWhatAServiceCannotHave(t *testing.T) {
	c := newBalancedCluster(t)
	foreign, ours, six := balanced("foreign", 1, "TCP", 80), balanced("ours", 2, "TCP", 80, 6443, 30000), balanced("six", 3, "TCP", 81)
	foreign.Spec.LoadBalancerClass, ours.Spec.LoadBalancerClass = new("example.com/other"), new(protocol.BalancerClass)
	six.Spec.IPFamilies = []corev1.IPFamily{corev1.IPv6Protocol}
	c.add(foreign, ours, six, balanced("sctp", 4, "SCTP", 82))
	c.expect("foreign", "ours 10.0.0.200 80/TCP 30000/TCP refused", "sctp refused", "six refused")
	c.warned("ours", "6443/TCP is taken by the cluster's API")
	c.warned("sctp", "use TCP or UDP")
	c.warned("six", "another IP family")

	t.Log("without a floating address, Services get the candidates' own")
	c.node.Front.Address = netip.Addr{}
	c.expect("foreign", "ours 10.0.0.1 80/TCP 10.0.0.2 80/TCP refused", "sctp refused", "six fd00::1 81/TCP")
}

func TestNothingIsReportedBeforeServicesAreListed(t *testing.T) {
	c := newBalancedCluster(t)
	c.watches = &watches{services: coreinformers.NewServiceInformer(c.fake, "", 0, nil)}
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := c.balancers.pass(impatient, c.steward, &findings{}); err == nil {
		t.Error("an empty cache passes for a cluster without Services")
	}
}

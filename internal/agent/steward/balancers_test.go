package steward

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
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
	report   protocol.ClusterReport
}

func newBalancedCluster(t *testing.T) *balancedCluster {
	client := fake.NewSimpleClientset()
	return &balancedCluster{T: t, fake: client, steward: &steward{client: client, node: &protocol.Node{
		Network: protocol.Network{APIPort: 6443}, Steward: &protocol.Steward{},
		Front: &protocol.Front{Address: netip.MustParseAddr("10.0.0.200"), Candidates: []protocol.Candidate{{Name: "g1"}, {Name: "g2"}}},
		Self:  protocol.Peer{Name: "g1"}, Peers: []protocol.Peer{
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

// settle checks that a further pass writes nothing, whether or not the watch has caught up.
func (c *balancedCluster) settle() {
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
		var found findings
		c.report = protocol.ClusterReport{}
		if err := c.balancers.pass(c.Context(), c.steward, &found, &c.report); err != nil || found.failures != nil {
			c.Fatal(err, found.failures)
		}
		c.writes.Wait()
		if actions := c.fake.Actions(); pass > 0 && len(actions) > 0 {
			c.Fatalf("pass %d writes again: %v", pass, actions)
		}
	}
}

// expect takes, for each Service, its addresses and ports, and the reason if it lacks anything.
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
		if said := meta.FindStatusCondition(service.Status.Conditions, addressCondition); said != nil && said.Status != metav1.ConditionTrue {
			line += " " + said.Reason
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

// answer plays the manager. It gives the Services that are named an address, and refuses every other wish.
func (c *balancedCluster) answer(addresses map[string]string) {
	c.settle()
	c.node.Steward = &protocol.Steward{}
	for _, wish := range c.report.Wishes.Services {
		answer := protocol.Answer{UID: wish.UID, Refusal: "the Pool is empty", Refused: wish.Digest()}
		if address := addresses[wish.UID]; address != "" {
			answer = protocol.Answer{UID: wish.UID, Addresses: []protocol.Announced{{Address: netip.MustParseAddr(address)}}}
		}
		c.node.Steward.Answers = append(c.node.Steward.Answers, answer)
	}
}

func (c *balancedCluster) edit(name string, change func(*corev1.Service)) {
	services := c.client.CoreV1().Services("shop")
	service := must(services.Get(c.Context(), name, metav1.GetOptions{}))
	change(service)
	must(services.Update(c.Context(), service, metav1.UpdateOptions{}))
}

func (c *balancedCluster) wishes(want ...string) {
	c.Helper()
	var got []string
	for _, wish := range c.report.Wishes.Services {
		got = append(got, wish.UID)
	}
	if !slices.Equal(got, want) {
		c.Errorf("these wish for an address: %v, want %v", got, want)
	}
}

func TestAPortHasOneService(t *testing.T) {
	c := newBalancedCluster(t)
	c.add(balanced("b-old", 10, "TCP", 80), balanced("a-new", 20, "TCP", 80, 81), balanced("udp", 30, "UDP", 80))
	c.expect("a-new AddressPending", "b-old 10.0.0.200 80/TCP", "udp 10.0.0.200 80/UDP")

	t.Log("a Service that gets no address of its own makes do with its free ports")
	c.answer(nil)
	c.expect("a-new 10.0.0.200 81/TCP PortRefused", "b-old 10.0.0.200 80/TCP", "udp 10.0.0.200 80/UDP")
	c.warned("a-new", "port 80/TCP is taken by Service shop/b-old")
	if c.wishes(); len(c.report.Balanced) != 3 {
		t.Errorf("the steward reports %v", c.report.Balanced)
	}

	t.Log("a port is not taken from its holder, however old the Service that asks")
	c.add(balanced("oldest", 1, "TCP", 81))
	c.answer(nil)
	c.expect("a-new 10.0.0.200 81/TCP PortRefused", "b-old 10.0.0.200 80/TCP", "oldest PortRefused", "udp 10.0.0.200 80/UDP")
	c.warned("oldest", "the Pool is empty")

	t.Log("a port that comes free is passed on, and an App wins even over a holder")
	_ = c.client.CoreV1().Services("shop").Delete(t.Context(), "b-old", metav1.DeleteOptions{})
	c.node.Front.Published = []protocol.PublishedPort{{Port: protocol.Port{Number: 80, Protocol: api.UDP}}}
	c.answer(map[string]string{"oldest": "10.0.0.201"})
	c.expect("a-new 10.0.0.200 80/TCP 81/TCP", "oldest 10.0.0.201", "udp PortRefused")
	c.warned("udp", "taken by an App")

	t.Log("an address stays when the reason for it has gone")
	_ = c.client.CoreV1().Services("shop").Delete(t.Context(), "a-new", metav1.DeleteOptions{})
	c.expect("oldest 10.0.0.201", "udp PortRefused")
	c.wishes("oldest", "udp")
}

func TestAServiceWaitsForAManagerOnlySoLong(t *testing.T) {
	c := newBalancedCluster(t)
	c.add(balanced("web", 1, "TCP", 80, 6443))
	c.expect("web AddressPending")
	c.edit("web", func(s *corev1.Service) {
		s.Status.Conditions[0].LastTransitionTime = metav1.NewTime(time.Now().Add(-time.Hour))
	})
	c.expect("web 10.0.0.200 80/TCP PortRefused")
	c.warned("web", "6443/TCP is taken by the cluster's API")
}

func TestEachFieldIsHonouredOrNamed(t *testing.T) {
	annotate := func(key, value string) func(*corev1.Service) {
		return func(s *corev1.Service) { s.Annotations = map[string]string{key: value} }
	}
	both := []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol}
	const shared, refused, faulty = "web 10.0.0.200 80/TCP", "web AddressRefused", "web FieldRefused"
	for _, field := range []struct {
		change      func(*corev1.Service)
		want, words string
	}{
		{func(s *corev1.Service) { s.Spec.LoadBalancerClass = new(protocol.BalancerClass) }, shared, ""},
		{func(s *corev1.Service) { s.Spec.LoadBalancerClass = new("example.com/other") }, "web", ""},
		{func(s *corev1.Service) { s.Spec.LoadBalancerIP = "10.0.0.200" }, shared, ""},
		{func(s *corev1.Service) { s.Spec.IPFamilies = both }, shared, ""},
		{func(s *corev1.Service) { s.Spec.LoadBalancerIP = "10.0.0.9" }, refused, "spec.loadBalancerIP needs"},
		{func(s *corev1.Service) { s.Spec.ExternalTrafficPolicy = "Local" }, refused, "spec.externalTrafficPolicy: Local needs"},
		{func(s *corev1.Service) { s.Spec.IPFamilies = both[1:] }, refused, "spec.ipFamilies needs"},
		{func(s *corev1.Service) {
			s.Spec.IPFamilies, s.Spec.IPFamilyPolicy = both, new(corev1.IPFamilyPolicyRequireDualStack)
		}, refused, "spec.ipFamilies needs"},
		{annotate(api.AnnotationAddress, "own"), refused, "muster.dev/address needs"},
		{annotate(api.AnnotationPool, "far"), refused, "muster.dev/pool needs"},
		{annotate("metallb.io/loadBalancerIPs", " 10.0.0.9 "), refused, "metallb.io/loadBalancerIPs needs"},
		{annotate(api.AnnotationAddress, "yes"), faulty, `muster.dev/address is "yes"`},
		{annotate(api.AnnotationAddress, "10.0.0.8,10.0.0.9"), faulty, "one address of each IP family"},
		{annotate(api.AnnotationAddress, "fd00::9"), faulty, "not in spec.ipFamilies"},
		{annotate(corev1.AnnotationLoadBalancerSourceRangesKey, "everyone"), faulty, "loadBalancerSourceRanges"},
		{func(s *corev1.Service) {
			annotate(api.AnnotationAddress, "10.0.0.8")(s)
			s.Spec.LoadBalancerIP = "10.0.0.9"
		}, faulty, "different addresses"},
		{func(s *corev1.Service) { s.Spec.LoadBalancerIP, s.Spec.ExternalTrafficPolicy = "10.0.0.200", "Local" }, faulty, "cannot honour spec.externalTrafficPolicy"},
		{func(s *corev1.Service) { s.Spec.Ports[0].Protocol = "SCTP" }, faulty, "use TCP or UDP"},
	} {
		c, service := newBalancedCluster(t), balanced("web", 1, "TCP", 80)
		field.change(service)
		c.add(service)
		c.answer(nil)
		if c.expect(field.want); field.words != "" {
			c.warned("web", field.words)
		}
	}
}

func TestWithoutAFloatingAddressServicesShareTheCandidatesOwn(t *testing.T) {
	c, six := newBalancedCluster(t), balanced("six", 3, "TCP", 81)
	six.Spec.IPFamilies, c.node.Front.Address = []corev1.IPFamily{corev1.IPv6Protocol}, netip.Addr{}
	c.add(balanced("four", 2, "TCP", 80, 30000), six)
	c.answer(nil)
	c.expect("four 10.0.0.1 80/TCP 10.0.0.2 80/TCP PortRefused", "six fd00::1 81/TCP")
}

func TestAServiceFromTheFirstReleaseKeepsItsAddressUntilItAsks(t *testing.T) {
	c, old := newBalancedCluster(t), balanced("old", 1, "TCP", 80)
	old.Spec.ExternalTrafficPolicy = "Local"
	old.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "10.0.0.200", Ports: []corev1.PortStatus{{Port: 80, Protocol: "TCP"}}}}
	c.add(old, balanced("new", 2, "TCP", 81))
	c.expect("new 10.0.0.200 81/TCP", "old 10.0.0.200 80/TCP KeptOnSharedAddress")
	c.warned("old", "does not honour spec.externalTrafficPolicy: Local. Annotate it with muster.dev/address=own")
	c.wishes()

	t.Log("one that is edited to Local is never served without the client's address")
	c.edit("new", func(s *corev1.Service) { s.Spec.ExternalTrafficPolicy = "Local" })
	c.edit("old", func(s *corev1.Service) { s.Annotations = map[string]string{api.AnnotationAddress: "own"} })
	c.expect("new AddressPending", "old 10.0.0.200 80/TCP KeptOnSharedAddress")
	c.answer(map[string]string{"old": "10.0.0.201", "new": "10.0.0.202"})
	c.expect("new 10.0.0.202", "old 10.0.0.201")

	t.Log("neither a slip nor a plan without answers costs a Service its address")
	c.edit("new", func(s *corev1.Service) { s.Spec.LoadBalancerIP = "10.0.0" })
	c.node.Steward = &protocol.Steward{}
	c.expect("new 10.0.0.202 FieldRefused", "old 10.0.0.201 AddressPending")
	for _, wish := range c.report.Wishes.Services {
		if !wish.Families[0].Had.IsValid() {
			t.Errorf("%s does not ask for what it had", wish.Service)
		}
	}
	c.wishes("old", "new")
}

func TestNothingIsReportedBeforeServicesAreListed(t *testing.T) {
	c := newBalancedCluster(t)
	c.watches = &watches{services: coreinformers.NewServiceInformer(c.fake, "", 0, nil)}
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	if err := c.balancers.pass(impatient, c.steward, &findings{}, &c.report); err == nil || c.report.Wishes != nil {
		t.Error("an empty cache passes for a cluster without Services")
	}
}

func TestAServiceRemembersItsAddressThroughARefusal(t *testing.T) {
	c, web := newBalancedCluster(t), balanced("web", 1, "TCP", 80)
	web.Annotations = map[string]string{api.AnnotationAddress: "own"}
	c.add(web)
	c.answer(map[string]string{"web": "10.0.0.201"})
	c.answer(nil)
	c.expect("web AddressRefused")
	if had := c.report.Wishes.Services[0].Families[0].Had; had.String() != "10.0.0.201" {
		t.Errorf("it asks for %s", had)
	}
	c.answer(map[string]string{"web": "10.0.9.1"})
	c.expect("web 10.0.9.1 NotAnnounced")
	c.warned("web", "it no longer has 10.0.0.201")
}

func TestAStewardThatIsCutOffLeavesServicesToItsSuccessor(t *testing.T) {
	c := newBalancedCluster(t)
	as := func(host string, revision uint64) error {
		c.node.Self.Name, c.node.Steward.Revision = host, revision
		return c.takeOffice(t.Context())
	}
	if first, next, restored := as("g1", 5), as("g2", 9), as("g2", 7); first != nil || next != nil || restored != nil || as("g1", 5) == nil {
		t.Fatal(first, next, restored)
	}
	c.writes = writes.NewPacer(t.Context(), c.client, func() {})
	c.add(balanced("web", 1, "TCP", 80))
	(&balancers{written: map[string]*corev1.Service{}}).record(c.steward, grantAll([]*corev1.Service{&c.list()[0]}, c.node, time.Now())[0], &findings{})
	if c.writes.Wait(); len(c.list()[0].Status.Conditions) > 0 {
		t.Error("it has written a status")
	}
}

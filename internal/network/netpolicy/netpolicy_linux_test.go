package netpolicy

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/internal/network/podnet"
	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// The test's own network namespace is the node n1. Each of these is a namespace on its bridge that listens on
// ports 80 and 81, and its pod calls one of them http.
var cast = []struct {
	name, namespace, node string
	http                  int32
}{{"web", "shop", "n1", 80}, {"db", "shop", "n1", 81}, {"scraper", "ops", "n2", 80}}

func addressesOf(i int) []string {
	return []string{fmt.Sprintf("10.244.0.%d", i+2), fmt.Sprintf("fd44::%d", i+2)}
}

func world() snapshot {
	s := snapshot{namespaces: []*corev1.Namespace{
		{ObjectMeta: metav1.ObjectMeta{Name: "shop"}},
		{ObjectMeta: metav1.ObjectMeta{Name: "ops", Labels: map[string]string{"team": "ops"}}},
	}}
	for i, c := range cast {
		s.pods = append(s.pods, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: c.name, Namespace: c.namespace, Labels: map[string]string{"app": c.name}},
			Spec:       corev1.PodSpec{NodeName: c.node, Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: c.http}}}}},
			Status:     corev1.PodStatus{PodIPs: []corev1.PodIP{{IP: addressesOf(i)[0]}, {IP: addressesOf(i)[1]}}},
		})
	}
	return s
}

func policy(t *testing.T, spec string) *networkingv1.NetworkPolicy {
	p := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Name: "policy", Namespace: "shop"}}
	must(t, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &p.Spec))
	return p
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sh(t *testing.T, format string, args ...any) string {
	out, err := exec.Command("sh", "-ec", fmt.Sprintf(format, args...)).CombinedOutput()
	if err != nil {
		t.Errorf("%v: %s", err, out)
	}
	return string(out)
}

func stage(t *testing.T) []*testenv.Namespace {
	testenv.NeedRoot(t)
	testenv.Need(t, "ip", "nft")
	sh(t, `ip link add %s up type bridge mcast_snooping 0
		for f in iptables ip6tables; do echo 1 >/proc/sys/net/bridge/bridge-nf-call-$f; done`, podnet.Bridge)
	t.Cleanup(func() { sh(t, "ip link del %s; nft flush ruleset", podnet.Bridge) })
	namespaces := make([]*testenv.Namespace, len(cast))
	for i, c := range cast {
		namespaces[i] = testenv.NewNamespace(t, c.name)
		sh(t, "ip link add %s up master %s type veth peer name eth0 netns %s", c.name, podnet.Bridge, namespaces[i].Path())
		namespaces[i].Sh("ip link set eth0 up; ip addr add %s/24 dev eth0; ip addr add %s/64 dev eth0", addressesOf(i)[0], addressesOf(i)[1])
		for _, port := range []string{":80", ":81"} {
			for _, network := range []string{"tcp4", "tcp6"} {
				namespaces[i].Must(func() error {
					listener, err := net.Listen(network, port)
					if err == nil {
						t.Cleanup(func() { _ = listener.Close() })
					}
					return err
				})
			}
		}
	}
	return namespaces
}

// expectBlocked tries every connection at once. A pattern is a prefix of one like "web>db:80/ip6".
func expectBlocked(t *testing.T, namespaces []*testenv.Namespace, patterns ...string) {
	var group sync.WaitGroup
	defer group.Wait()
	for i, from := range cast {
		for j, to := range cast {
			for _, address := range addressesOf(j) {
				for _, port := range []string{"80", "81"} {
					if i == j {
						continue
					}
					name := fmt.Sprintf("%s>%s:%s/%s.", from.name, to.name, port, familyOf(netip.MustParseAddr(address)))
					blocked, patience := slices.ContainsFunc(patterns, func(p string) bool { return strings.HasPrefix(name, p) }), 10*time.Second
					if blocked {
						patience = 200 * time.Millisecond
					}
					group.Go(func() {
						err := namespaces[i].Inside(func() error {
							conn, err := net.DialTimeout("tcp", net.JoinHostPort(address, port), patience)
							if err == nil {
								_ = conn.Close()
							}
							return err
						})
						if blocked != (err != nil) {
							t.Errorf("%s want blocked %v, got %v", name, blocked, err)
						}
					})
				}
			}
		}
	}
}

func TestPoliciesOnRealPackets(t *testing.T) {
	namespaces := stage(t)
	const db, in, out = "podSelector: {matchLabels: {app: db}}, ", "policyTypes: [Ingress], ", "policyTypes: [Egress], "
	for name, c := range map[string]struct {
		specs   []string
		change  func(db *corev1.Pod)
		blocked string
	}{
		"no policy":                {},
		"deny all ingress":         {specs: []string{in}, blocked: "web>db db>web scraper>"},
		"deny all egress":          {specs: []string{out}, blocked: "web> db>"},
		"policies add up":          {specs: []string{in, db + in + "ingress: [{}]"}, blocked: "db>web scraper>web"},
		"both ends must agree":     {specs: []string{out + "egress: [{}]", db + in}, blocked: "web>db scraper>db"},
		"pods of its namespace":    {specs: []string{db + in + "ingress: [{from: [{podSelector: {}}]}]"}, blocked: "scraper>db"},
		"another namespace":        {specs: []string{db + in + "ingress: [{from: [{namespaceSelector: {matchLabels: {team: ops}}}]}]"}, blocked: "web>db"},
		"namespace and pod":        {specs: []string{db + in + "ingress: [{from: [{namespaceSelector: {}, podSelector: {matchLabels: {app: web}}}]}]"}, blocked: "scraper>db"},
		"a peer that selects none": {specs: []string{db + in + "ingress: [{from: [{podSelector: {matchLabels: {app: x}}}]}]"}, blocked: "web>db scraper>db"},
		"a port":                   {specs: []string{db + out + "egress: [{ports: [{port: 80}]}]"}, blocked: "db>web:81 db>scraper:81"},
		"a range of ports":         {specs: []string{db + out + "egress: [{ports: [{port: 70, endPort: 80}]}]"}, blocked: "db>web:81 db>scraper:81"},
		"other protocols":          {specs: []string{db + out + "egress: [{ports: [{protocol: UDP}, {protocol: SCTP, port: 80}]}]"}, blocked: "db>"},
		"named ports, inward":      {specs: []string{in + "ingress: [{ports: [{port: http}]}]"}, blocked: "db>web:81 scraper>web:81 web>db:80 scraper>db:80"},
		"named ports, outward":     {specs: []string{out + "egress: [{ports: [{port: http}]}]"}, blocked: "db>web:81 db>scraper:81 web>db:80 web>scraper:81"},
		"a block with exceptions": {specs: []string{db + out + "egress: [{to: [{ipBlock: {cidr: 0.0.0.0/0, except: [10.244.0.4/31, 010.244.0.4/32]}}]}]"},
			blocked: "db>scraper db>web:80/ip6 db>web:81/ip6"},
		"text where a block belongs": {specs: []string{db + out + `egress: [{to: [{ipBlock: {cidr: "0.0.0.0/0 accept"}}]}]`}, blocked: "db>"},
		"a finished pod":             {specs: []string{db + in}, change: func(db *corev1.Pod) { db.Status.Phase = corev1.PodSucceeded }},
		"an address not yet reported": {specs: []string{db + out}, change: func(db *corev1.Pod) { db.Status.PodIPs = nil },
			// Here the scraper is on the bridge too, under an address that is no local pod's.
			blocked: "db> scraper>"},
	} {
		t.Run(name, func(t *testing.T) {
			s := world()
			for _, spec := range c.specs {
				s.policies = append(s.policies, policy(t, spec))
			}
			if c.change != nil {
				c.change(s.pods[1])
			}
			must(t, compile(s, "n1").Ensure())
			expectBlocked(t, namespaces, strings.Fields(c.blocked)...)
		})
	}
}

func TestRunFollowsTheClusterAndRepairs(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.Need(t, "nft")
	s := world()
	client := fake.NewClientset(s.pods[0], s.pods[1], s.namespaces[0], policy(t, "podSelector: {matchLabels: {app: db}}, policyTypes: [Ingress]"))
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { Run(ctx, client, "n1", func(error) {}) })
	defer running.Wait()
	defer stop()
	await := func(holds func(rules string) bool) {
		t.Helper()
		testenv.Until(t, "the rules follow", func() bool { return holds(sh(t, "nft list ruleset")) })
	}
	isolates := func(addresses string) func(string) bool {
		return func(rules string) bool { return strings.Contains(rules, "ip daddr "+addresses+" drop") }
	}
	await(isolates("10.244.0.3"))
	sh(t, "nft flush ruleset")
	await(isolates("10.244.0.3"))

	s.pods[0].Labels["app"] = "db"
	_, err := client.CoreV1().Pods("shop").Update(ctx, s.pods[0], metav1.UpdateOptions{})
	must(t, err)
	await(isolates("{ 10.244.0.2, 10.244.0.3 }"))

	must(t, client.NetworkingV1().NetworkPolicies("shop").Delete(ctx, "policy", metav1.DeleteOptions{}))
	await(func(rules string) bool { return rules == "" })
}

func TestRulesThatCannotBeWrittenFailTheProbe(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.Need(t, "nft")
	s, socket, path := world(), filepath.Join(t.TempDir(), "socket"), os.Getenv("PATH")
	client := fake.NewClientset(s.pods[0], s.pods[1], s.namespaces[0], policy(t, "podSelector: {}, policyTypes: [Ingress]"))
	sh(t, "nft flush ruleset")
	t.Setenv("PATH", "")
	defer testenv.Background(func(ctx context.Context) { _ = Serve(ctx, client, "n1", socket, slog.New(slog.DiscardHandler)) })()
	testenv.Until(t, "the probe names the cause", func() bool {
		err := Probe(t.Context(), socket)
		return err != nil && strings.Contains(err.Error(), "not enforced: writing the nftables table")
	})
	t.Setenv("PATH", path)
	testenv.Until(t, "the probe passes", func() bool { return Probe(t.Context(), socket) == nil })
	must(t, os.RemoveAll(filepath.Dir(socket)))
	testenv.Until(t, "a wipe has taken the rules along", func() bool { return sh(t, "nft list ruleset") == "" })
}

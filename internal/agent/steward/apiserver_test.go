package steward

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/release"
	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var releaseDir = cmp.Or(os.Getenv("MUSTER_RELEASE"), release.DefaultDir)

// realCluster is a real etcd and API server, with a steward. The test plays its tenant, its kubelets and its controllers.
type realCluster struct {
	*testing.T
	kubernetes.Interface
	kubeconfig string
	config     *rest.Config
	authority  *pki.Authority

	steward  *Steward
	stopPlan func()
	plans    int

	mu sync.Mutex
	// written are the steward's requests that could change something.
	written []string
	seen    protocol.ClusterReport
	reports int
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func freeAddress() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

func newRealCluster(t *testing.T) *realCluster {
	dir, now := t.TempDir(), time.Now()
	save := func(name, content string) string {
		must(0, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		return filepath.Join(dir, name)
	}
	run := func(program string, args ...string) {
		cmd := exec.CommandContext(t.Context(), testenv.Tool(t, filepath.Join(releaseDir, program)), args...)
		log := must(os.Create(filepath.Join(dir, program)))
		cmd.Stderr = log
		must(0, cmd.Start())
		t.Cleanup(func() {
			_, _ = cmd.Wait(), log.Close()
			if said, _ := os.ReadFile(log.Name()); t.Failed() {
				t.Logf("%s ends:\n%s", program, said[max(0, len(said)-1500):])
			}
		})
	}
	ca := pki.NewAuthority("shop", now)
	c := &realCluster{T: t, authority: must(ca.Authority()), stopPlan: func() {}}
	serving := must(c.authority.Issue(pki.Profile{Serves: []string{"127.0.0.1"}, Lifetime: time.Hour}, now))
	admin := must(c.authority.Issue(pki.Profile{Name: "admin", Groups: []string{"system:masters"}, Client: true, Lifetime: time.Hour}, now))
	etcd, address, tokenKey := "http://"+freeAddress(), freeAddress(), save("token.key", pki.NewKey().PEM())
	run("etcd", "--data-dir", filepath.Join(dir, "data"), "--unsafe-no-fsync", "--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", "http://"+freeAddress())
	run("kube-apiserver", "--etcd-servers", etcd, "--bind-address", "127.0.0.1", "--secure-port", strings.TrimPrefix(address, "127.0.0.1:"),
		"--advertise-address", "192.0.2.1", "--service-cluster-ip-range", "10.96.0.0/16", "--authorization-mode", "Node,RBAC",
		"--tls-cert-file", save("tls.crt", serving.Certificate), "--tls-private-key-file", save("tls.key", serving.Key), "--client-ca-file", save("ca.crt", ca.Certificate),
		"--service-account-issuer", "shop", "--service-account-key-file", tokenKey, "--service-account-signing-key-file", tokenKey)
	c.kubeconfig = save("kubeconfig", string(must(pki.Kubeconfig("shop", "https://"+address, ca.Certificate, admin))))
	c.config = must(clientcmd.BuildConfigFromFlags("", c.kubeconfig))
	c.config.QPS, c.config.UserAgent = -1, "tenant"
	c.Interface = kubernetes.NewForConfigOrDie(c.config)
	testenv.Within(t, 3*time.Minute, 200*time.Millisecond, "the API is ready", func() error {
		return c.Discovery().RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error()
	})
	c.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}")
	t.Cleanup(testenv.Background(c.renewLeases))
	c.restart()
	t.Cleanup(func() { c.stopPlan(); c.steward.Close() })
	return c
}

// renewLeases stands in for a scheduler and a controller manager, which leave a Lease alone that another holds.
func (c *realCluster) renewLeases(ctx context.Context) {
	leases := c.CoordinationV1().Leases(metav1.NamespaceSystem)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		for _, name := range []string{"kube-controller-manager", "kube-scheduler"} {
			if lease, err := leases.Get(ctx, name, metav1.GetOptions{}); err != nil {
				_, _ = leases.Create(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
			} else if lease.Spec.HolderIdentity == nil {
				lease.Spec.AcquireTime, lease.Spec.RenewTime = &metav1.MicroTime{Time: time.Unix(1, 0)}, new(metav1.NowMicro())
				_, _ = leases.Update(ctx, lease, metav1.UpdateOptions{})
			}
		}
	}, 250*time.Millisecond)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// restart replaces the steward with one that knows nothing, and has no plan yet.
func (c *realCluster) restart() {
	if c.stopPlan(); c.steward != nil {
		c.steward.Close()
	}
	config := rest.CopyConfig(c.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") {
				c.mu.Lock()
				c.written = append(c.written, r.Method+" "+r.URL.Path)
				c.mu.Unlock()
			}
			return next.RoundTrip(r)
		})
	})
	c.steward = must(New(config))
	c.steward.haste = 20
}

// takeWritten returns the steward's writes since the last call, of those whose paths have a text.
func (c *realCluster) takeWritten(text string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	written := slices.DeleteFunc(c.written, func(write string) bool { return !strings.Contains(write, text) })
	c.written = nil
	return written
}

// SignRequest stands in for a manager, and refuses a request that has no time to live.
func (c *realCluster) SignRequest(_ context.Context, request protocol.ApprovedRequest) (protocol.SignedRequest, error) {
	if request.Seconds == 0 {
		return protocol.SignedRequest{Refusal: "the manager says no"}, nil
	}
	pair, err := c.authority.Issue(pki.Profile{Name: request.Name, Client: true, Lifetime: time.Hour}, time.Now())
	return protocol.SignedRequest{Certificate: pair.Certificate}, err
}

// follow gives the steward a new plan: the control plane h1 and the workers h2 and h3, with changes.
func (c *realCluster) follow(changes ...func(*protocol.Node)) {
	c.stopPlan()
	c.plans++
	node := &protocol.Node{
		Digest: fmt.Sprint(c.plans), Cluster: "default/shop", ControlPlane: &protocol.ControlPlane{EncryptionKey: []byte("key")},
		Network: protocol.Network{PodCIDRs: []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")}, ServiceCIDRs: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/16")}},
		Front:   &protocol.Front{Address: netip.MustParseAddr("192.0.2.100")},
		Steward: &protocol.Steward{Orders: protocol.Orders{DrainTimeout: protocol.NoDrainTimeout}, Inside: protocol.Inside{Hosts: map[string]protocol.HostMarks{}}},
	}
	for i, group := range []string{api.ControlPlaneGroup, "general", "general"} {
		name := fmt.Sprint("h", i+1)
		node.Peers = append(node.Peers, protocol.Peer{Name: name, Group: group, PodCIDRs: []netip.Prefix{netip.MustParsePrefix(fmt.Sprintf("10.244.%d.0/24", i))}})
		node.Steward.Inside.Hosts[name] = protocol.HostMarks{Claim: "claim-" + name}
	}
	node.Self = node.Peers[0]
	for _, change := range changes {
		change(node)
	}
	c.mu.Lock()
	c.seen = protocol.ClusterReport{}
	c.mu.Unlock()
	steward, t := c.steward, c.T
	c.stopPlan = testenv.Background(func(ctx context.Context) {
		if err := steward.Follow(ctx, node, c, func(seen protocol.ClusterReport) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.seen, c.reports = seen, c.reports+1
		}); err != nil {
			t.Error(err)
		}
	})
}

func (c *realCluster) await(what string, met func(protocol.ClusterReport) bool) (seen protocol.ClusterReport) {
	c.Helper()
	testenv.Within(c.T, time.Minute, 20*time.Millisecond, what, func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		if seen = c.seen; !seen.Serving || !met(seen) {
			return fmt.Errorf("the report is %+v", seen)
		}
		return nil
	})
	return seen
}

// passes is a barrier: the steward has looked at the cluster so many more times.
func (c *realCluster) passes(count int) {
	c.Helper()
	c.mu.Lock()
	until := c.reports + count
	c.mu.Unlock()
	c.await("the steward makes its passes", func(protocol.ClusterReport) bool { return c.reports >= until })
}

func (c *realCluster) settles() {
	c.Helper()
	c.passes(2)
	c.await("the cluster is settled", func(r protocol.ClusterReport) bool { return r.Settled && r.Problem == "" && r.Broken == "" })
}

// says waits until a part of the report has all the words, and returns that part.
func (c *realCluster) says(part func(protocol.ClusterReport) string, words ...string) string {
	c.Helper()
	said := part(c.await(fmt.Sprintf("the steward says %q", words), func(r protocol.ClusterReport) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(part(r), word) })
	}))
	c.Log(said)
	return said
}

func problem(r protocol.ClusterReport) string { return r.Problem }

func broken(r protocol.ClusterReport) string { return r.Broken }

func nodeIn(r protocol.ClusterReport, name string) (node protocol.NodeReport) {
	if i := slices.IndexFunc(r.Nodes, func(n protocol.NodeReport) bool { return n.Name == name }); i >= 0 {
		return r.Nodes[i]
	}
	return node
}

func why(name string) func(protocol.ClusterReport) string {
	return func(r protocol.ClusterReport) string { return nodeIn(r, name).Why }
}

func (c *realCluster) tryKubectl(input, arguments string) (string, error) {
	cmd := exec.Command("sh", "-c", `"$0" `+arguments, filepath.Join(releaseDir, "kubectl"))
	cmd.Env, cmd.Stdin = []string{"KUBECONFIG=" + c.kubeconfig, "HOME=" + filepath.Dir(c.kubeconfig)}, strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", arguments, err, out)
	}
	return strings.TrimSpace(string(out)), err
}

func (c *realCluster) kubectl(arguments string) string {
	c.Helper()
	out, err := c.tryKubectl("", arguments)
	if err != nil {
		c.Fatal(err)
	}
	return out
}

func (c *realCluster) apply(manifest string) {
	c.Helper()
	if _, err := c.tryKubectl(manifest, "apply --validate=false -f -"); err != nil {
		c.Fatal(err)
	}
}

// heed runs the first kubectl command in a message, as it stands. No kubelet is there to end a pod, so it waits for no deletion.
func (c *realCluster) heed(message string) {
	c.Helper()
	command := regexp.MustCompile("`kubectl ([^`]*)`").FindStringSubmatch(message)
	if command == nil {
		c.Fatalf("%q has no command", message)
	}
	if strings.HasPrefix(command[1], "delete pod") {
		command[1] += " --wait=false"
	}
	c.kubectl(command[1])
}

// admit applies a webhook or a policy, and waits until it has a say in a request.
func (c *realCluster) admit(manifest, request, answer string) {
	c.Helper()
	c.apply(manifest)
	testenv.Eventually(c.T, "the API heeds it", func() error {
		if out, _ := c.tryKubectl("", request+" --dry-run=server"); !strings.Contains(out, answer) {
			return fmt.Errorf("it answers %s", out)
		}
		return nil
	})
}

func (c *realCluster) node(name string) *corev1.Node {
	return must(c.CoreV1().Nodes().Get(c.Context(), name, metav1.GetOptions{}))
}

func (c *realCluster) step(title string, run func()) {
	whole := c.T
	ok := whole.Run(title, func(t *testing.T) {
		c.T = t
		defer c.stop()
		run()
	})
	if c.T = whole; !ok {
		whole.FailNow()
	}
}

func (c *realCluster) stop() { c.stopPlan() }

package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

// TestClusterLife follows one real cluster from its creation to its hosts' next tenant. Each step builds on the last.
func TestClusterLife(whole *testing.T) {
	t := newStory(whole)
	l := realLab(t, 5, "--racks", "3", "--heartbeat", "2s")
	pristine := l.on("h1", hostState)
	var c *demoCluster
	var off string

	t.step("creation finishes though the manager is killed in the middle of it", func() {
		l.muster("apply", "-f", "../examples/cluster.yaml")
		eventually(t, "etcd is starting", func() error { return l.tryOn("h1", "pidof etcd || pidof containerd").err() })
		l.muster("lab", "kill", "m1")
		l.muster("lab", "start", "m1")
		eventually(t, "the manager is back", func() error { return l.tryMuster("get", "hosts").err() })
		l.muster("apply", "-f", "../examples/cluster.yaml", "--wait", "--timeout", "4m")
		c = &demoCluster{lab: l, k: l.tenant("demo"), planes: l.hostsOf("demo", api.ControlPlaneGroup), workers: l.hostsOf("demo", "general")}
	})

	t.step("pods reach pods and Services on other hosts, by name", c.runsApps)
	t.step("the console shows the cluster in a browser", c.showsInConsole)
	t.step("exec, logs and port-forward work", c.streams)
	t.step("every component has its own identity and no more rights", c.isLockedDown)
	t.step("restarting an agent restarts nothing else", c.survivesAgentRestart)
	t.step("a control plane may die, and reboots into its place with the manager down", c.survivesControlPlane)

	t.step("deletion finishes while a host is off, and leaves the others as they were", func() {
		off = c.workers[0]
		l.muster("lab", "kill", off)
		l.muster("delete", "cluster", "demo", "--timeout", "2m")
		l.awaitPhase(off, api.HostQuarantined)
		for _, host := range append(c.planes, c.workers[1]) {
			l.awaitPhase(host, api.HostAvailable)
			l.isPristine(host, pristine)
		}
	})

	t.step("the host that was off is wiped when it returns", func() {
		l.muster("lab", "start", off)
		l.awaitPhase(off, api.HostAvailable)
		l.isPristine(off, pristine)
	})

	t.step("the same hosts form a new cluster, which has nothing of the old one", func() {
		l.muster("apply", "-f", "../examples/cluster.yaml", "--wait", "--timeout", "4m")
		if found := l.tenant("demo").kubectl("get", "deployments,secrets", "-o", "name"); found != "" {
			t.Errorf("the new cluster has %s", found)
		}
		if old := c.k.tryKubectl("get", "nodes"); old.err() == nil {
			t.Errorf("the old cluster's kubeconfig opens the new one: %s", old)
		}
		l.muster("check")
	})
}

// hostState prints what a wipe must put back, in words that are the same on every lab host.
const hostState = `set +e
	ls /sys/class/net; ip -o address show dev lo | awk '{print $4}'; ip route show table all | grep -vc 'dev eth0\|dev lo'
	ip rule; ip -6 rule; nft list tables; iptables-save 2>/dev/null | grep -E 'CNI|KUBE'
	grep -cE 'kubelet|containerd|netns|muster/agent' /proc/mounts
	find /var/lib/kubelet /var/lib/cni /var/lib/muster/agent/node /var/log/pods /run/muster /run/containerd /etc/cni/net.d/* /sys/fs/cgroup/*/kubepods 2>/dev/null
	cat /proc/[0-9]*/comm 2>/dev/null | grep -E 'kube|etcd|containerd|pause|httpd|balancer|dns|gateway'
	true`

func (l *lab) isPristine(host, pristine string) {
	l.t.Helper()
	if now := l.on(host, hostState); now != pristine {
		l.t.Errorf("after its wipe %s has\n%s\nwhere a new host has\n%s", host, now, pristine)
	}
}

func (l *lab) hostsOf(cluster, group string) []string {
	l.t.Helper()
	return strings.Fields(l.muster("get", "hosts", "-l", api.LabelCluster+"="+cluster+","+api.LabelGroup+"="+group, "-o", "jsonpath={.items[*].metadata.name}"))
}

func (l *lab) awaitPhase(host string, phase api.HostPhase) {
	l.t.Helper()
	eventually(l.t, fmt.Sprintf("%s is %s", host, phase), func() error {
		if status := l.host(host).Status; status.Phase != phase {
			return fmt.Errorf("it is %s: %+v", status.Phase, status.Progress)
		}
		return nil
	})
}

// says waits until a command succeeds and prints a text.
func says(t testing.TB, want string, run func() result) {
	t.Helper()
	eventually(t, fmt.Sprintf("a command prints %q", want), func() error {
		if r := run(); r.err() != nil || !strings.Contains(r.stdout, want) {
			return fmt.Errorf("%s", r)
		}
		return nil
	})
}

type demoCluster struct {
	*lab
	k               shell
	planes, workers []string
}

func (c *demoCluster) runPod(k shell, name, host string) {
	k.kubectl("run", name, "--image", "localhost/busybox:lab", "--overrides", fmt.Sprintf(`{"spec": {"nodeName": %q}}`, host),
		"--port", "8080", "--expose", "--", "sh", "-c", "echo started "+name+"; echo I am "+name+" >/tmp/index.html; exec httpd -f -p 8080 -h /tmp")
}

func (c *demoCluster) fetch(k shell, from, url string) func() result {
	return func() result { return k.tryKubectl("exec", from, "--", "timeout", "5", "wget", "-qO-", url) }
}

func (c *demoCluster) runsApps() {
	c.k.kubectl("apply", "-f", "../examples/hello.yaml")
	c.runPod(c.k, "left", c.workers[0])
	c.runPod(c.k, "right", c.workers[1])
	c.k.kubectl("wait", "--for", "condition=Ready", "pod/left", "pod/right", "--timeout", "2m")
	says(c.t, "I am right", c.fetch(c.k, "left", "http://"+c.k.kubectl("get", "pod", "right", "-o", "jsonpath={.status.podIP}")+":8080"))
	says(c.t, "I am left", c.fetch(c.k, "right", "http://left.default.svc.cluster.local:8080"))
	says(c.t, "Hello from pod", c.fetch(c.k, "left", "http://hello"))
	says(c.t, "Address: 10.96.0.10\n", func() result {
		return c.k.tryKubectl("exec", "left", "--", "sh", "-c", "nslookup -type=a kube-dns.kube-system.svc.cluster.local kube-dns.kube-system && echo done")
	})
	says(c.t, "Hello from pod", func() result {
		return c.tryOn("m1", "curl -sf -m 3 http://"+c.host(c.planes[0]).Status.Address+":30080")
	})
	for host := range strings.FieldsSeq(c.k.kubectl("get", "pods", "-l", "app=hello", "-o", "jsonpath={.items[*].spec.nodeName}")) {
		if host != c.workers[0] && host != c.workers[1] {
			c.t.Errorf("a pod was scheduled to %s, which is not a worker", host)
		}
	}
}

func (c *demoCluster) streams() {
	says(c.t, "started left", func() result { return c.k.tryKubectl("logs", "left") })
	forward := c.k.command(c.t.Context(), filepath.Join(releaseDir, "kubectl"), "port-forward", "--address", "127.0.0.1", "pod/right", ":8080")
	out, _ := forward.StdoutPipe()
	c.ok(forward.Start())
	defer func() { _, _ = forward.Process.Kill(), forward.Wait() }()
	line, _ := bufio.NewReader(out).ReadString('\n')
	response, err := (&http.Client{Timeout: time.Minute}).Get("http://" + regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(line))
	if err != nil {
		c.t.Fatalf("port-forward said %q: %v", line, err)
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), "I am right") {
		c.t.Errorf("through port-forward the pod says %q", body)
	}
	if log := c.muster("host", "logs", c.planes[0], "kube-apiserver"); log == "" {
		c.t.Error("host logs printed nothing")
	}
}

const nodeDir = "/var/lib/muster/agent/node"

// kubectlOn runs kubectl on a host, as one of the identities that the host holds.
func (l *lab) kubectlOn(host, identity, args string) result {
	if l.tryOn(host, "test -x /var/tmp/kubectl").err() != nil {
		program, err := os.ReadFile(filepath.Join(releaseDir, "kubectl"))
		if err == nil {
			dir := filepath.Join(l.dir, "data", "machines", host, "var", "tmp")
			err = errors.Join(os.MkdirAll(dir, 0o777), os.WriteFile(filepath.Join(dir, "kubectl"), program, 0o755))
		}
		l.ok(err)
	}
	return l.tryOn(host, fmt.Sprintf("/var/tmp/kubectl --cache-dir /tmp/cache --request-timeout 10s --kubeconfig %s/conf/%s.kubeconfig %s", nodeDir, identity, args))
}

func (c *demoCluster) isLockedDown() {
	plane, worker := c.planes[0], c.workers[0]
	for identity, user := range map[string]string{
		"kubelet": "system:node:" + plane, "kube-proxy": "system:kube-proxy",
		"controller-manager": "system:kube-controller-manager", "scheduler": "system:kube-scheduler",
	} {
		if who := c.must(c.kubectlOn(plane, identity, "auth whoami")); !strings.Contains(who, user) || strings.Contains(who, "system:masters") {
			c.t.Errorf("%s is\n%s", identity, who)
		}
	}
	if who := c.k.kubectl("auth", "whoami"); strings.Contains(who, "system:masters") {
		c.t.Errorf("a tenant's kubeconfig is\n%s", who)
	}

	const secret = "the-vault-code-is-8141"
	c.k.kubectl("create", "secret", "generic", "vault", "--from-literal", "code="+secret)
	c.k.kubectl("create", "configmap", "notice", "--from-literal", "text=anyone-may-read-this")
	eventually(c.t, "etcd has the ConfigMap in the clear", func() error { return c.tryOn(plane, "grep -rq anyone-may-read-this "+nodeDir+"/etcd").err() })
	if c.tryOn(plane, "grep -rq "+secret+" "+nodeDir+"/etcd").err() == nil {
		c.t.Error("etcd holds a Secret in the clear")
	}
	c.refused(c.kubectlOn(worker, "kubelet", "get secret vault"), 1, "no relationship found")
	c.refused(c.kubectlOn(worker, "kubelet", "label node "+worker+" node-restriction.kubernetes.io/trusted=yes"), 1, "not allowed to modify labels")
	if held := c.on(worker, "ls "+nodeDir+"/pki"); regexp.MustCompile(`service-account|apiserver|etcd|steward|ca\.key`).MatchString(held) {
		c.t.Errorf("a worker holds\n%s", held)
	}

	pki := nodeDir + "/pki"
	if code := c.on(plane, fmt.Sprintf("curl -s -o /dev/null -w '%%{http_code}' --cacert %s/ca.crt https://%s:10250/pods", pki, c.host(worker).Status.Address)); code != "401" {
		c.t.Errorf("a kubelet, verified by the cluster's CA, answers a stranger with %s", code)
	}
	etcd := fmt.Sprintf("curl -sf --cacert %s/etcd-ca.crt %s", pki, etcdClientDoor("127.0.0.1"))
	c.on(plane, fmt.Sprintf("%s --cert %s/apiserver-etcd-client.crt --key %[2]s/apiserver-etcd-client.key", etcd, pki))
	for _, credentials := range []string{"", fmt.Sprintf(" --cert %s/steward.crt --key %[1]s/steward.key", pki)} {
		if c.tryOn(plane, etcd+credentials).err() == nil {
			c.t.Errorf("etcd admits a client with the credentials %q", credentials)
		}
	}
	says(c.t, "front-proxy-client", func() result {
		return c.k.tryKubectl("-n", "kube-system", "get", "configmap", "extension-apiserver-authentication", "-o", "jsonpath={.data.requestheader-allowed-names}")
	})
}

func (c *demoCluster) survivesAgentRestart() {
	const programs = "pidof etcd kube-apiserver kube-controller-manager kube-scheduler containerd kubelet kube-proxy balancer dns netpolicy gateway announcer"
	host := c.planes[0]
	before := c.on(host, programs)
	if len(strings.Fields(before)) != len(strings.Fields(programs))-1 {
		c.t.Fatalf("%s runs the processes %s", host, before)
	}
	c.on(host, ": >/var/log/muster-agent.service.log; systemctl kill -s KILL muster-agent")
	eventually(c.t, "the new agent has checked every program", func() error {
		return c.tryOn(host, `[ "$(grep -ac 'msg=done step="starting' /var/log/muster-agent.service.log)" = 12 ]`).err()
	})
	if after := c.on(host, programs); after != before {
		c.t.Errorf("the processes were %s and are %s", before, after)
	}

	old := c.on(host, "pidof kube-proxy")
	c.on(host, "kill -9 "+old)
	eventually(c.t, "an adopted program that dies is started again", func() error {
		return c.tryOn(host, `new=$(pidof kube-proxy); [ "$new" != `+old+` ]`).err()
	})
}

func (c *demoCluster) survivesControlPlane() {
	// The first control-plane host is the steward, and so the hardest one to lose.
	dead := c.planes[0]
	c.muster("lab", "kill", dead)
	c.muster("lab", "kill", "m1")

	eventually(c.t, "the API takes a write", func() error {
		return c.k.tryKubectl("scale", "deployment", "hello", "--replicas", "3", "--request-timeout", "5s").err()
	})
	c.k.kubectl("wait", "deployment/hello", "--for", "jsonpath={.status.readyReplicas}=3", "--timeout", "3m")
	for _, worker := range c.workers {
		says(c.t, worker, func() result { return c.kubectlOn(worker, "kubelet", "get node "+worker+" -o name") })
	}

	renewed := func() string {
		return c.k.kubectl("-n", "kube-node-lease", "get", "lease", dead, "-o", "jsonpath={.spec.renewTime}")
	}
	last := renewed()
	c.muster("lab", "start", dead)
	eventually(c.t, "the rebooted host's kubelet and API server are back", func() error {
		if renewed() == last {
			return fmt.Errorf("its lease was last renewed at %s", last)
		}
		return c.tryOn(dead, "curl -sf --cacert "+nodeDir+"/pki/ca.crt https://127.0.0.1:6443/readyz").err()
	})
	c.muster("lab", "start", "m1")
	eventually(c.t, "the manager is back", func() error { return c.tryMuster("get", "hosts").err() })
	c.muster("wait", "cluster/demo", "--for", "condition=Ready", "--timeout", "3m")
}

// etcdClientDoor returns arguments with which curl succeeds if etcd's client port, which speaks only gRPC, admits it.
func etcdClientDoor(address string) string {
	return "--http2 -H content-type:application/grpc -d '' https://" + address + ":2379/etcdserverpb.Maintenance/Status"
}

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/testenv"
)

// trustLab is a real cluster named shop.
type trustLab struct {
	*lab
	k             shell
	plane, worker string
}

// TestCertificatesAndAgents does all else that it checks while it waits for a cluster's first certificates to expire.
func TestCertificatesAndAgents(whole *testing.T) {
	t := newStory(whole)
	l := realLab(t, 2, "--heartbeat", "2s")
	l.apply(`{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: shop}, spec: {
		controlPlane: {count: 1}, workers: [{name: general, count: 1}], certificates: {lifetime: 1m}}}`, "--wait", "--timeout", "4m")
	c := &trustLab{lab: l, k: l.tenant("shop"), plane: l.hostsOf("shop", api.ControlPlaneGroup)[0], worker: l.hostsOf("shop", "general")[0]}
	first, programs := c.certificates(), c.programs()
	if left := time.Until(first.Expires.Time); left > time.Minute || first.Host == "" {
		t.Fatalf("the status says %+v", first)
	}
	var alice, revoked shell

	t.step("kubeconfigs name their holder, and revoking one beats its role bindings", func() {
		alice, revoked = c.issuesAndRevokes()
	})
	t.step("an approved request gets a certificate that can be revoked, unless it is for a reserved name", c.signsRequests)
	t.step("an administrator, and no tenant, exports the keys", c.exportsKeys)

	t.step("the certificates renew by themselves", func() {
		c.awaitExpiryAfter(first.Expires.Add(20 * time.Second))
		if os.Getenv("MUSTER_SOAK") == "true" {
			c.awaitExpiryAfter(first.Expires.Add(3 * time.Minute))
		}
		c.patch(`{"certificates": {"lifetime": "2h"}}`)
		c.awaitExpiryAfter(time.Now().Add(10 * time.Minute))
	})

	t.step("with every manager down, kubeconfigs and revocations stand, and root gets a kubeconfig", func() {
		c.needsNoManager(alice, revoked)
	})
	t.step("agents upgrade, and fall back from a binary that does not work", c.upgradesAgents)

	t.step("every program works after its first certificate has expired, and only kubelets were restarted", func() {
		// Real time must pass, since the programs judge a certificate by their own clocks.
		time.Sleep(time.Until(first.Expires.Add(10 * time.Second)))
		c.servesANewApp()
		if now := c.programs(); now != programs {
			t.Errorf("the programs were\n%s\nand are\n%s", programs, now)
		}
		address := c.host(c.plane).Status.Address
		for _, door := range []string{etcdClientDoor(address), "https://" + address + ":2380/version"} {
			c.on(c.plane, fmt.Sprintf("cd %s/pki; curl -sSf --http1.1 --cacert etcd-ca.crt --cert etcd.crt --key etcd.key %s", nodeDir, door))
		}
		for _, port := range []int{10257, 10259} {
			c.on(c.plane, fmt.Sprintf("curl -sSf --cacert %s/pki/ca.crt https://127.0.0.1:%d/healthz", nodeDir, port))
		}
		for _, host := range []string{c.plane, c.worker} {
			if found := c.on(host, "grep -aE 'Unauthorized|asked for the client to provide credentials' "+nodeDir+"/logs/*.log | head -n 5"); found != "" {
				t.Errorf("a program of %s was refused:\n%s", host, found)
			}
		}
	})

	if os.Getenv("MUSTER_SOAK") == "true" {
		t.step("an API server takes as many revocations as a cluster may have kubeconfigs", func() { c.revokesTheMost(alice) })
	}

	t.step("the API server shows etcd its renewed certificate", func() {
		server := c.on(c.plane, "pidof kube-apiserver")
		c.on(c.plane, "kill -9 $(pidof etcd)")
		eventually(t, "the API takes a write", func() error { return c.k.tryKubectl("label", "--overwrite", "namespace", "default", "etcd=back").err() })
		if now := c.on(c.plane, "pidof kube-apiserver"); now != server {
			t.Errorf("the API server was process %s and is %s", server, now)
		}
	})
}

func (c *trustLab) certificates() api.CertificatesStatus {
	c.t.Helper()
	cluster, err := c.client.Clusters(metav1.NamespaceDefault).Get(c.t.Context(), "shop", metav1.GetOptions{})
	if err != nil || cluster.Status.Certificates == nil {
		c.t.Fatalf("the cluster has no status.certificates: %v", err)
	}
	return *cluster.Status.Certificates
}

func (c *trustLab) patch(spec string) {
	c.kubectl("patch", "cluster", "shop", "--type", "merge", "-p", `{"spec": `+spec+`}`)
}

func (c *trustLab) awaitExpiryAfter(then time.Time) {
	c.t.Helper()
	eventually(c.t, "every certificate outlasts "+then.String(), func() error {
		if status := c.certificates(); !status.Expires.After(then) {
			return fmt.Errorf("the status says %+v", status)
		}
		return nil
	})
}

// programs leaves out the kubelet, which a renewal restarts.
func (c *trustLab) programs() string {
	const list = "for name in etcd kube-apiserver kube-controller-manager kube-scheduler containerd kube-proxy balancer dns netpolicy gateway; do echo $name $(pidof $name); done"
	return c.on(c.plane, list) + "\n" + c.on(c.worker, list)
}

// servesANewApp takes the steward, the controllers, the scheduler, a kubelet, kube-proxy, DNS and the gateway.
func (c *trustLab) servesANewApp() {
	c.apply(`{apiVersion: muster.dev/v1, kind: App, metadata: {name: late}, spec: {cluster: shop, containers: [{name: web, image: "localhost/busybox:lab",
		command: [sh, -c, 'echo started; echo I am late >/tmp/index.html; exec httpd -f -p 8080 -h /tmp'], ports: [{port: 8080, scope: public}]}]}}`, "--wait", "--timeout", "3m")
	address := c.muster("get", "cluster", "shop", "-o", "jsonpath={.status.addresses[0]}")
	says(c.t, "I am late", func() result { return c.tryOn("m1", "curl -sf -m 3 http://"+address+":8080") })
	says(c.t, "I am late", func() result {
		return c.k.tryKubectl("exec", "deployment/late", "--", "timeout", "5", "wget", "-qO-", "http://late:8080")
	})
	says(c.t, "started", func() result { return c.k.tryKubectl("logs", "deployment/late") })
	c.muster("wait", "cluster/shop", "--for", "condition=RolledOut", "--timeout", "1m")
	c.muster("wait", "cluster/shop", "--for", "condition=CertificatesValid", "--timeout", "1m")
}

func (c *trustLab) issuesAndRevokes() (kept, revoked shell) {
	c.refused(c.tryMuster("kubeconfig", "shop", "--user", "system:admin", "--group", "system:masters"), 1, `user "system:admin" is reserved`, `group "system:masters" is reserved`)
	c.refused(c.tryMuster("kubeconfig", "shop", "--user", ""), 2, "must not be empty")
	flags := []string{"--user", "alice", "--group", "developers", "--ttl", "1h"}
	kept, revoked = c.tenant("shop", flags...), c.tenant("shop", flags...)
	who := revoked.kubectl("auth", "whoami")
	c.says(who, "alice", "developers")
	c.refused(revoked.tryKubectl("get", "secrets"), 1, `User "alice" cannot list`)
	c.k.kubectl("create", "clusterrolebinding", "alice", "--clusterrole", "cluster-admin", "--user", "alice", "--group", "developers")
	eventually(c.t, "alice has her role", func() error { return revoked.tryKubectl("get", "secrets").err() })

	chart := c.t.TempDir()
	for name, content := range map[string]string{
		"Chart.yaml": "{apiVersion: v2, name: note, version: 1.0.0}", "templates/note.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: note}}",
	} {
		_ = os.MkdirAll(filepath.Dir(filepath.Join(chart, name)), 0o700)
		c.ok(os.WriteFile(filepath.Join(chart, name), []byte(content), 0o600))
	}
	helm := testenv.Tool(c.t, "/usr/local/lib/muster/tools/helm")
	c.must(revoked.try(helm, "install", "note", chart))

	id := regexp.MustCompile(`muster:kubeconfig:(\w+)`).FindStringSubmatch(who)[1]
	c.says(c.muster("kubeconfig", "shop", "--revoke", id), id+" revoked")
	c.refused(revoked.tryKubectl("get", "secrets"), 1, "this kubeconfig was revoked")
	c.refused(revoked.tryKubectl("get", "secrets", "--as", "muster:admin", "--as-group", "system:masters"), 1, "this kubeconfig was revoked")
	c.refused(revoked.try(helm, "list"), 1)
	c.says(c.must(kept.try(helm, "list")), "note")
	if list := c.muster("kubeconfig", "shop", "--list"); !regexp.MustCompile(id+` +alice +developers .* revoked`).MatchString(list) || strings.Count(list, " valid") != 2 {
		c.t.Errorf("the list is\n%s", list)
	}
	return kept, revoked
}

func (c *trustLab) revokesTheMost(alice shell) {
	request := api.CredentialRequest{PublicKey: pki.NewKey().PublicPEM(), User: "alice"}
	var err error
	for i := 0; i < 2000 && err == nil; i++ {
		_, err = c.client.ClusterCredential(c.t.Context(), metav1.NamespaceDefault, "shop", request)
	}
	c.says(fmt.Sprint(err), "has 2000 kubeconfigs, which is the most")
	c.muster("kubeconfig", "shop", "--revoke", "all", "--user", "alice")
	c.refused(alice.tryKubectl("get", "secrets"), 1, "this kubeconfig was revoked")
}

func (c *trustLab) needsNoManager(kept, revoked shell) {
	c.muster("lab", "kill", "m1")
	c.on(c.plane, "systemctl stop muster-agent")
	kept.kubectl("get", "secrets")
	if r := revoked.tryKubectl("get", "--raw", "/api/v1/namespaces/kube-system/secrets"); r.err() == nil {
		c.t.Errorf("without the agent, a revoked kubeconfig works: %s", r)
	}
	c.refused(c.tryOn(c.worker, "muster agent kubeconfig"), 1, "runs no API server")
	path := c.save(c.on(c.plane, "muster agent kubeconfig --ttl 1h"))
	says(c.t, "yes", func() result { return c.with("KUBECONFIG="+path).tryKubectl("auth", "can-i", "*", "*") })
	c.muster("lab", "start", "m1")
	eventually(c.t, "the manager is back", func() error { return c.tryMuster("get", "hosts").err() })
	c.on(c.plane, "systemctl start muster-agent")
}

func (c *trustLab) exportsKeys() {
	dir := c.t.TempDir()
	archive, tenant := filepath.Join(dir, "shop.tar.gz"), filepath.Join(dir, "tenant.kubeconfig")
	c.apply("{apiVersion: muster.dev/v1, kind: Tenant, metadata: {name: default}}")
	c.ok(os.WriteFile(tenant, []byte(c.muster("token", "create", "--role", "tenant", "--namespace", "default", "-o", "kubeconfig")), 0o600))
	c.refused(c.tryMuster("--config", tenant, "export", "shop", "--pki", "-o", archive), 1, "only for administrators")
	c.muster("export", "shop", "--pki", "-o", archive)
	c.must(c.try("tar", "-C", dir, "-xzf", archive))
	read := func(name string) string { return c.must(c.try("cat", filepath.Join(dir, "pki", name))) }
	for exported, onHost := range map[string]string{
		"ca.crt": "pki/ca.crt", "etcd/ca.crt": "pki/etcd-ca.crt", "front-proxy-ca.crt": "pki/front-proxy-ca.crt",
		"sa.key": "pki/service-account.key", "encryption.yaml": "conf/encryption.json",
	} {
		if read(exported) != c.on(c.plane, "cat "+nodeDir+"/"+onHost) {
			c.t.Errorf("the exported %s is not the host's %s", exported, onHost)
		}
	}
	authority, err := pki.Pair{Certificate: read("ca.crt"), Key: read("ca.key")}.Authority()
	c.ok(err)
	own, _ := authority.Issue(pki.Profile{Name: "departed", Client: true, Lifetime: time.Hour}, time.Now())
	config, _ := pki.Kubeconfig("shop", c.muster("get", "cluster", "shop", "-o", "jsonpath={.status.endpoint}"), read("ca.crt"), own)
	c.ok(os.WriteFile(tenant, config, 0o600))
	c.says(c.with("KUBECONFIG="+tenant).kubectl("auth", "whoami"), "departed")
	c.says(c.muster("get", "events"), "admin exported the cluster's CAs")
	c.on("m1", `grep -rE '"user":"admin".*/clusters/shop/keys","code":200' /var/lib/muster/server/audit`)
}

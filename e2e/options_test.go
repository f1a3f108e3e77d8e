package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/testenv"
)

// TestTenantOptions runs every example of examples/options as one real cluster, changes it, and deletes it.
func TestTenantOptions(whole *testing.T) {
	t := newStory(whole)
	testenv.Need(t, helmPath, registryPath, "haproxy", "ldd")
	l := realLab(t, 2)
	c := &optionsCluster{lab: l, outside: newOutside(l, "h1", "h2")}
	c.outside.push(l.shell, "library/haproxy", "2.6", "haproxy")
	c.outside.push(l.shell, "team/busybox", "1", "busybox")
	for _, secret := range [][2]string{{"default", "id-ca"}, {"default", "registry"}, {"default", "proxy"}, {"site", "mirror"}} {
		l.kubectl("-n", secret[0], "create", "secret", "generic", secret[1], "--from-literal", "ca.crt="+c.outside.authority.Certificate,
			"--from-literal", "username="+outsideUser, "--from-literal", "password="+outsidePassword)
	}
	l.on("h1", `mkdir -p /etc/cdi; echo '{"cdiVersion": "0.6.0", "kind": "example.com/own", "devices": []}' >/etc/cdi/own.json`)
	l.apply(mergedExamples(t), "--wait", "--timeout", "4m")
	c.k, c.plane, c.worker = l.tenant("demo"), l.hostsOf("demo", api.ControlPlaneGroup)[0], l.hostsOf("demo", "web")[0]
	// These take a while, and may as well do so together.
	c.k.kubectl("apply", "-f", "../examples/volume.yaml")
	c.k.kubectl("run", "pulled", "--image", "registry.example/team/busybox:1", "--command", "--", "busybox", "sh", "-c", "echo pulled; exec busybox sleep 1000")

	t.step("Helm installs a webhook from the site's mirror, and the API server calls it", c.admitsByWebhook)
	t.step("a user logs in with OIDC, and is in the audit log", c.auditsOIDCUsers)
	t.step("only what is outside goes through the proxy", c.usesTheProxy)
	t.step("a volume outlives its pod, and goes with its claim", c.keepsVolumes)
	t.step("labels and taints follow the spec", c.marksNodes)
	t.step("handlers, drop-in files, user namespaces and a CSI driver's mounts work", c.extendsContainerd)
	t.step("preloaded images come back", c.regainsImages)
	t.step("a changed file restarts only its program, and a dropped one is removed", c.rollsFiles)
	t.step("the site's login leaves the hosts of a Tenant that it does not name", c.losesTheSitesLogin)
	t.step("the cluster is protected, and its wipe erases what is listed and no more", c.isGuarded)
}

// mergedExamples has the examples' Clusters as one, after their other objects.
func mergedExamples(t testing.TB) string {
	paths, _ := filepath.Glob("../examples/options/*.yaml")
	var documents []string
	cluster := []byte("{}")
	for _, path := range paths {
		content, err := os.ReadFile(path)
		for document := range strings.SplitSeq(string(content), "\n---\n") {
			if !strings.Contains(document, "\nkind: Cluster\n") {
				documents = append(documents, document)
				continue
			}
			var patch []byte
			if patch, err = yaml.YAMLToJSON([]byte(document)); err == nil {
				cluster, err = strategicpatch.StrategicMergePatch(cluster, patch, api.Cluster{})
			}
		}
		if err != nil {
			t.Fatal(path, err)
		}
	}
	return strings.Join(append(documents, string(cluster)), "\n---\n")
}

type optionsCluster struct {
	*lab
	outside       *outside
	k             shell
	plane, worker string
}

func (c *optionsCluster) patch(operations string) result {
	return c.tryKubectl("patch", "cluster", "demo", "--type", "json", "--patch", operations)
}

func (c *optionsCluster) expect(what, got, want string) {
	c.t.Helper()
	if got != want {
		c.t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func (c *optionsCluster) admitsByWebhook() {
	c.k.must(c.k.try(helmPath, "install", "owners", "../examples/webhook-chart", "--wait", "--timeout", "3m"))
	c.k.kubectl("label", "namespace", "default", "owners=required")
	eventually(c.t, "the webhook refuses a ConfigMap", func() error {
		if r := c.k.tryKubectl("create", "configmap", "stray", "--dry-run=server"); !strings.Contains(r.stderr, "a ConfigMap needs the label owner") {
			return fmt.Errorf("%s", r)
		}
		return nil
	})
	c.k.feed("{apiVersion: v1, kind: ConfigMap, metadata: {name: owned, labels: {owner: ada}}}\n---\n").kubectl("create", "-f", "-")
}

func (c *optionsCluster) asAda(audience string, args ...string) result {
	authority := filepath.Join(c.dir, "data", "machines", c.plane, nodeDir, "pki", "ca.crt")
	server := c.muster("get", "cluster", "demo", "-o", "jsonpath={.status.endpoint}")
	return c.with("KUBECONFIG=" + os.DevNull).tryKubectl(append(args, "--server", server, "--certificate-authority", authority, "--token", c.outside.token(audience))...)
}

func (c *optionsCluster) auditsOIDCUsers() {
	says(c.t, "owned", func() result { return c.asAda("demo", "get", "configmap", "owned") })
	c.refused(c.asAda("demo", "get", "secret", "owners"), 1, `User "id:ada" cannot get`)
	c.refused(c.asAda("another-cluster", "get", "configmap", "owned"), 1, "You must be logged in")
	says(c.t, `"authorization.k8s.io/decision":"forbid"`, func() result {
		return c.tryOn(c.plane, `grep '"username":"id:ada"' /var/log/kubernetes/audit.log | grep secrets/owners`)
	})
	c.expect("the control plane's files", c.on(c.plane, "cd "+api.FilesDir+"; stat -c '%n %a' *"), "audit.yaml 600\nid-ca.crt 600")
	c.on(c.worker, "test ! -e "+api.FilesDir+" && ! grep -q oidc /var/lib/muster/agent/state.json")
}

func (c *optionsCluster) usesTheProxy() {
	says(c.t, "pulled", func() result { return c.k.tryKubectl("logs", "pulled") })
	if asked := c.outside.askedOfProxy(); !slices.Equal(asked, []string{"id.example:443", "registry.example:443"}) {
		c.t.Errorf("the proxy was asked for %q", asked)
	}
	const logs = "cat /var/log/muster-agent.service.log " + nodeDir + "/logs/*.log /proc/*/cmdline 2>/dev/null || true"
	for where, shown := range map[string]string{
		"the API": c.muster("get", "clusters,siteconfigs,hosts,events", "-o", "yaml"), c.plane: c.on(c.plane, logs), c.worker: c.on(c.worker, logs),
	} {
		if strings.Contains(shown, outsideUser+":") || strings.Contains(shown, outsidePassword) || strings.Contains(shown, outsideLogin) {
			c.t.Errorf("a login shows in what %s has to say", where)
		}
	}
}

func (c *optionsCluster) keepsVolumes() {
	diary := func() result { return c.k.tryKubectl("logs", "diarist") }
	says(c.t, "started", diary)
	c.k.kubectl("delete", "pod", "diarist")
	c.k.kubectl("apply", "-f", "../examples/volume.yaml")
	says(c.t, "started\nstarted", diary)
	c.expect("the volume", c.on(c.worker, "cat /var/lib/muster/volumes/pvc-*/diary"), "started\nstarted")

	c.k.kubectl("delete", "-f", "../examples/volume.yaml")
	eventually(c.t, "the volume is gone", func() error {
		if left := c.k.kubectl("get", "pv", "-o", "name"); left != "" {
			return fmt.Errorf("there is %s", left)
		}
		return nil
	})
	c.expect("the volumes' directory", c.on(c.worker, "ls -A /var/lib/muster/volumes"), "")
	// For the wipe to find.
	c.k.kubectl("apply", "-f", "../examples/volume.yaml")
}

func (c *optionsCluster) marksNodes() {
	marks := func() result {
		return c.k.tryKubectl("get", "node", c.worker, "-o",
			"jsonpath=tier={.metadata.labels.tier} rack={.metadata.labels.rack} mine={.metadata.labels.mine} taints={.spec.taints[*].key}.")
	}
	c.expect("the Node", c.must(marks()), "tier=web rack="+c.host(c.worker).Labels["rack"]+" mine= taints=dedicated.")
	c.expect("its pods", c.k.kubectl("get", "node", c.worker, "-o", "jsonpath={.status.capacity.pods}"), "200")
	settings := c.k.kubectl("get", "--raw", "/api/v1/nodes/"+c.worker+"/proxy/configz")
	for _, want := range []string{`"systemReserved":{"cpu":"100m","memory":"256Mi"}`, `"memory.available":"200Mi"`, `"nodefs.available":"1Gi"`, `"imageGCHighThresholdPercent":99`, `"containerLogMaxSize":"50Mi"`} {
		if !strings.Contains(settings, want) {
			c.t.Errorf("the kubelet lacks %s in %s", want, settings)
		}
	}

	c.says(c.k.kubectl("get", "--raw", "/api/v1/nodes/"+c.plane+"/proxy/configz"), `"kubeReserved":{"cpu":"`)

	c.k.kubectl("label", "node", c.worker, "mine=yes")
	c.k.kubectl("taint", "node", c.worker, "mine:PreferNoSchedule")
	c.must(c.patch(`[{"op": "remove", "path": "/spec/workers/0/nodeLabels"}, {"op": "remove", "path": "/spec/workers/0/taints"}]`))
	says(c.t, "tier= ", marks)
	c.kubectl("label", "host", c.worker, "rack=r9", "--overwrite")
	says(c.t, "tier= rack=r9 mine=yes taints=mine.", marks)
}

func (c *optionsCluster) rollsFiles() {
	const others = "pidof etcd containerd kubelet kube-proxy"
	before := c.on(c.plane, others) + c.on(c.worker, others)
	c.must(c.patch(`[{"op": "replace", "path": "/spec/files", "value": [{"name": "audit.yaml", "secret": "audit"}]},
		{"op": "replace", "path": "/spec/extraArgs/apiServer", "value": {"audit-policy-file": "/etc/muster/files/audit.yaml", "audit-log-path": "-"}}]`))
	eventually(c.t, "the audit log is the program's own", func() error {
		return c.tryOn(c.plane, "grep -q audit.k8s.io/v1 "+nodeDir+"/logs/kube-apiserver.log").err()
	})
	c.muster("wait", "cluster/demo", "--for", "condition=RolledOut", "--timeout", "3m")
	c.expect("the control plane's files", c.on(c.plane, "ls -A "+api.FilesDir), "audit.yaml")
	c.refused(c.asAda("demo", "get", "configmap", "owned"), 1, "You must be logged in")
	c.expect("the other programs", c.on(c.plane, others)+c.on(c.worker, others), before)
}

func (c *optionsCluster) losesTheSitesLogin() {
	const login = `grep -qE 'configs."mirror.example"|"mirror.example":"' ` + nodeDir + "/conf/containerd.toml /var/lib/muster/agent/state.json"
	c.on(c.worker, login)
	c.apply("{apiVersion: muster.dev/v1, kind: Tenant, metadata: {name: default}}")
	c.awaitOutput("uses registry docker.io without the site's login", "get", "cluster", "demo", "-o", "jsonpath={.status.conditions}")
	for _, host := range []string{c.plane, c.worker} {
		eventually(c.t, host+" has the mirror, and not its login", func() error {
			return c.tryOn(host, "! "+login+" && grep -q mirror.example "+nodeDir+"/conf/registries/docker.io/hosts.toml").err()
		})
	}
}

func (c *optionsCluster) isGuarded() {
	c.refused(c.tryMuster("delete", "cluster", "demo"), 1, "deletionProtection")
	c.refused(c.patch(`[{"op": "remove", "path": "/spec/workers"}]`), 1, "deletionProtection", "web")
	c.refused(c.tryMuster("delete", "host", c.worker), 1, "cluster default/demo holds it")
	c.refused(c.patch(`[{"op": "add", "path": "/spec/wipe/paths/-", "value": "/home/lab"}]`), 1, "/home is the system's")
	c.must(c.patch(`[{"op": "remove", "path": "/spec/deletionProtection"}]`))

	says(c.t, "started", func() result { return c.k.tryKubectl("logs", "diarist") })
	c.on(c.plane, "mkdir -p /var/lib/rook/osd /srv/scratch /srv/other; touch /var/lib/rook/osd/block /srv/other/kept")
	// Each of these makes a listed path a way into the lab host's own /home.
	c.on(c.worker, "mkdir -p /srv/scratch; touch /home/lab/kept; ln -s /home/lab /var/lib/rook; mount --bind /home/lab /srv/scratch")
	c.refused(c.tryMuster("delete", "cluster", "demo"), 1, "default/diary", "--erase-volumes")
	c.muster("delete", "cluster", "demo", "--erase-volumes", "--wait=false")
	for _, why := range []string{"it leads to /home/lab", "another way into /home"} {
		says(c.t, why, func() result {
			return c.tryMuster("get", "cluster", "demo", "-o", "jsonpath={.status.conditions[*].message}")
		})
	}
	c.on(c.worker, "rm /var/lib/rook; umount /srv/scratch")
	c.muster("delete", "cluster", "demo", "--ignore-not-found", "--timeout", "2m")

	const left = "ls -d /var/lib/rook /srv/*/* /srv/scratch /home/lab/kept /etc/muster/files /var/log/kubernetes /var/lib/muster/volumes 2>/dev/null || true"
	c.expect("left on the control plane", c.on(c.plane, left), "/srv/other/kept")
	c.expect("left on the worker", c.on(c.worker, left), "/home/lab/kept")
	c.expect("left of the runtime", c.on(c.plane, runtimeLeftovers)+c.on(c.worker, runtimeLeftovers), "/etc/cdi/own.json")
	c.awaitPhase(c.plane, api.HostQuarantined)
	c.awaitPhase(c.worker, api.HostQuarantined)
}

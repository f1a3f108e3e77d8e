package e2e

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

// bareManager is `muster server` with no hosts. Its shell points muster and kubectl at it.
type bareManager struct {
	shell
	dir, address string
	process      *exec.Cmd
}

func startBareManager(t testing.TB) *bareManager {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	m := &bareManager{dir: filepath.Join(t.TempDir(), "data"), address: listener.Addr().String()}
	_ = listener.Close()
	m.shell = newShell(t).with("KUBECONFIG="+m.kubeconfig(), "MUSTER_CONFIG="+m.kubeconfig())
	m.start()
	t.Cleanup(m.kill)
	return m
}

func (m *bareManager) kubeconfig() string { return filepath.Join(m.dir, "admin.kubeconfig") }

func (m *bareManager) start() {
	m.process = m.command(m.t.Context(), musterPath, "server", "--data-dir", m.dir, "--listen", m.address)
	m.ok(m.process.Start())
	eventually(m.t, "the manager answers", func() error { return m.tryMuster("check").err() })
}

func (m *bareManager) kill() {
	_ = m.process.Process.Kill()
	_ = m.process.Wait()
}

func (s shell) says(output string, texts ...string) {
	s.t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			s.t.Errorf("want %q in:\n%s", text, output)
		}
	}
}

func clusterOf(name, spec string) string {
	return fmt.Sprintf("apiVersion: muster.dev/v1\nkind: Cluster\nmetadata: {name: %s}\nspec: {%s}\n", name, spec)
}

func hostInRack(name, rack string) string {
	return fmt.Sprintf("---\napiVersion: muster.dev/v1\nkind: Host\nmetadata: {name: %s, labels: {rack: %s}}\n", name, rack)
}

func TestKubectlAppliesDiffsPatchesAndDeletes(t *testing.T) {
	m := startBareManager(t)
	two := m.feed(clusterOf("shop", "controlPlane: {count: 3}, workers: [{name: a, count: 1}, {name: b, count: 1, minimum: {memory: 4Gi}}]"))
	one := m.feed(clusterOf("shop", "controlPlane: {count: 3}, workers: [{name: b, count: 2}]"))
	m.says(two.kubectl("apply", "-f", "-", "--dry-run=server"), "created (server dry run)")
	m.refused(m.tryKubectl("get", "cluster", "shop"), 1, "NotFound")
	m.says(two.kubectl("apply", "-f", "-"), "shop created")
	m.says(two.kubectl("apply", "-f", "-"), "shop unchanged")
	two.kubectl("diff", "-f", "-")
	m.says(one.tryKubectl("diff", "-f", "-").stdout, "-    name: a", "+  - count: 2")
	one.kubectl("apply", "-f", "-")
	m.says(m.kubectl("get", "cluster/shop", "-o", "jsonpath={.metadata.generation} {.spec.workers}"), `2 [{"count":2,"name":"b"}]`)

	one.kubectl("apply", "-f", "-", "--server-side")
	m.refused(two.tryKubectl("apply", "-f", "-", "--server-side", "--field-manager", "other"), 1, "conflict")
	m.kubectl("patch", "cluster/shop", "-p", `{"spec":{"workers":[{"name":"c","count":1}]}}`)
	m.kubectl("patch", "cluster/shop", "--type", "json", "-p", `[{"op":"replace","path":"/spec/controlPlane/count","value":5}]`)
	m.kubectl("wait", "cluster/shop", "--for", "condition=Ready=False")
	m.says(m.kubectl("get", "clusters", "-o", "wide"), "CONTROL-PLANE", "0/5", "0/3", "Unschedulable", "MESSAGE")
	m.says(m.kubectl("describe", "cluster", "shop"), "Unschedulable")

	stale := m.kubectl("get", "cluster/shop", "-o", "yaml")
	m.kubectl("label", "cluster/shop", "a=b")
	m.refused(m.feed(stale).tryKubectl("replace", "-f", "-"), 1, "Conflict")
	m.kubectl("delete", "cluster", "shop")
	m.refused(m.tryKubectl("get", "cluster", "shop"), 1, "NotFound")

	m.says(m.kubectl("explain", "cluster.spec.workers.spread"), "Spread spreads", "max\t<integer>")
	m.kubectl("version")
	m.kubectl("create", "secret", "generic", "key", "-n", "team", "--from-literal", "a=b")
	m.says(m.kubectl("get", "ns"), "default", "team")
	m.refused(m.tryKubectl("delete", "ns", "team"), 1, "secrets/key")
	bad := m.feed(clusterOf("bad", "controlPlane: {count: 2}, wrokers: [], network: {podCIDRs: [10.0.0/8]}"))
	m.refused(bad.tryKubectl("apply", "-f", "-"), 1, "spec.controlPlane.count", "spec.wrokers", "spec.network.podCIDRs[0]")
	m.refused(bad.tryKubectl("apply", "-f", "-", "--server-side"), 1, "spec.wrokers")
}

func TestKubectlSelectsPagesAndWatches(t *testing.T) {
	m := startBareManager(t)
	m.feed(hostInRack("h1", "r1")+hostInRack("h2", "r2")+hostInRack("h3", "r1")).kubectl("apply", "-f", "-")
	names := func(flags ...string) string {
		return m.kubectl(append([]string{"get", "hosts", "-o", "jsonpath=<{.items[*].metadata.name}>"}, flags...)...)
	}
	m.says(names("--chunk-size", "1"), "<h1 h2 h3>")
	m.says(names("--chunk-size", "1", "-l", "rack=r1"), "<h1 h3>")
	m.says(names("--field-selector", "status.phase=Pending,metadata.name!=h1"), "<h2 h3>")
	m.refused(m.tryKubectl("get", "hosts", "--field-selector", "colour=red"), 1, "status.phase")

	version := m.kubectl("get", "host", "h3", "-o", "jsonpath={.metadata.resourceVersion}")
	m.kubectl("delete", "host", "h2")
	events := m.kubectl("get", "--raw", "/apis/muster.dev/v1/hosts?watch=1&timeoutSeconds=1&resourceVersion="+version)
	if m.says(events, `"type":"DELETED"`, `"name":"h2"`); strings.Contains(events, "ADDED") {
		t.Errorf("a watch from version %s repeats the past: %s", version, events)
	}
}

func TestStrangersGet401(t *testing.T) {
	m := startBareManager(t)
	config, err := clientcmd.BuildConfigFromFlags("", m.kubeconfig())
	if err != nil {
		t.Fatal(err)
	}
	var anonymous *tls.Config
	if anonymous, err = rest.TLSConfigFor(rest.AnonymousClientConfig(config)); err != nil {
		t.Fatal(err)
	}
	stranger := http.Client{Transport: &http.Transport{TLSClientConfig: anonymous}}
	for _, path := range []string{"/apis/muster.dev/v1/hosts", "/api/v1/secrets", "/openapi/v3"} {
		response, err := stranger.Get(config.Host + path)
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		if response.StatusCode != http.StatusUnauthorized {
			t.Errorf("%s: got %s", path, response.Status)
		}
	}
}

func TestAcknowledgedWritesSurviveKill9(t *testing.T) {
	m := startBareManager(t)
	manager, err := client.FromKubeconfig(m.kubeconfig())
	if err != nil {
		t.Fatal(err)
	}
	const killAfter = 100
	var acknowledged []string
	for err == nil {
		name := fmt.Sprint("h", len(acknowledged))
		if _, err = manager.Hosts().Create(t.Context(), &api.Host{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}); err == nil {
			acknowledged = append(acknowledged, "/"+name+"\n")
		}
		if err == nil && len(acknowledged) == killAfter {
			go m.process.Process.Signal(os.Kill) //nolint:errcheck // The loop ends only if it works.
		}
	}
	if len(acknowledged) < killAfter {
		t.Fatal(err)
	}
	m.kill()
	m.start()
	m.says(m.kubectl("get", "hosts", "-o", "name")+"\n", acknowledged...)
}

// readUntil consumes a running command's output up to the first line that has text.
func readUntil(t *testing.T, lines *bufio.Scanner, text string) {
	t.Helper()
	var seen []string
	for lines.Scan() {
		if seen = append(seen, lines.Text()); strings.Contains(lines.Text(), text) {
			return
		}
	}
	t.Fatalf("the output ended without %q:\n%s", text, strings.Join(seen, "\n"))
}

package e2e

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"testing"
)

const tenantsCluster = `
apiVersion: muster.dev/v1
kind: Cluster
metadata: {name: web}
spec: {controlPlane: {count: 1}}
`

func TestATenantWorksWithItsOwnKubeconfig(whole *testing.T) {
	t := newStory(whole)
	l := simulatedLab(t, 3)
	l.apply("{apiVersion: muster.dev/v1, kind: Tenant, metadata: {name: shop}, spec: {maxHosts: 1}}")
	l.apply(strings.Replace(tenantsCluster, "web", "rival", 1), "--wait")
	kubeconfig := l.muster("token", "create", "--role", "tenant", "--namespace", "shop", "--description", "the shop team", "-o", "kubeconfig")
	path := l.save(kubeconfig)
	shop := l.with("MUSTER_CONFIG="+path, "KUBECONFIG="+path)

	shop.feed(tenantsCluster).muster("apply", "-f", "-", "--wait")
	held := strings.Fields(shop.kubectl("get", "hosts", "-o", "name"))
	if len(held) != 1 {
		t.Fatalf("want one host, got %q", held)
	}
	host := filepath.Base(held[0])

	t.step("it sees what is its own, and no more", func() {
		seen := shop.muster("describe", "cluster", "web") + shop.muster("describe", "host", host) + shop.muster("get", "hosts,tenants,releases,events", "-o", "yaml") +
			shop.muster("kubeconfig", "web") + shop.kubectl("describe", "host", host) + shop.kubectl("explain", "cluster")
		for word, wanted := range map[string]bool{"claimed " + host: true, "maxHosts: 1": true, "client-key-data": true, "cluster: default/rival": false, "redfish": false} {
			if strings.Contains(seen, word) != wanted {
				t.Errorf("%q should show: %t, in %s", word, wanted, seen)
			}
		}
	})

	t.step("it is refused what is not its own", func() {
		// The refusal is the agent's own, so the call has reached it.
		shop.refused(shop.tryMuster("host", "logs", host, "etcd"), 1, "simulated host")
		shop.refused(shop.tryMuster("get", "clusters", "-n", "default"), 1, "only namespace shop")
		shop.refused(shop.tryMuster("host", "power", "off", host), 1, "administrators")
		shop.refused(shop.tryKubectl("get", "hosts", "--as", "admin"), 1, "act as another")
		shop.refused(shop.feed(strings.Replace(tenantsCluster, "web", "second", 1)).tryMuster("apply", "-f", "-", "--wait"), 1, "maxHosts")
	})

	t.step("its token is listed and revoked", func() {
		listed := strings.Split(strings.TrimSpace(l.muster("token", "list", "--namespace", "shop")), "\n")
		if len(listed) != 2 || !strings.Contains(listed[1], "the shop team") {
			t.Fatalf("want the one token, got %q", listed)
		}
		l.muster("token", "revoke", strings.Fields(listed[1])[0])
		shop.refused(shop.tryMuster("get", "clusters"), 1, "logged in")
		shop.refused(shop.tryMuster("kubeconfig", "web"), 1, "revoked")
		l.muster("token", "revoke", strings.TrimSpace(l.muster("token", "create", "--role", "admin")))
		l.refused(l.tryMuster("token", "create", "--role", "tenant", "--host", "h1", "-o", "yaml"), 2, "--namespace", "--host", "--output")
	})
}

func TestAManagerLogsJSON(t *testing.T) {
	s := newShell(t).with("MUSTER_LOG_FORMAT=json")
	s.refused(s.tryMuster("server", "--log-level", "loud"), 2, "--log-level")
	server := s.command(t.Context(), musterPath, "server", "--data-dir", t.TempDir(), "--listen", "127.0.0.1:0", "--name", "m1")
	log, err := server.StderrPipe()
	if err = errors.Join(err, server.Start()); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = server.Process.Kill(), server.Wait() }()
	var line struct{ Msg, Manager string }
	for lines := json.NewDecoder(log); line.Msg != "serving"; {
		if err := lines.Decode(&line); err != nil {
			t.Fatal(err)
		}
	}
	if line.Manager != "m1" {
		t.Errorf("got %+v", line)
	}
}

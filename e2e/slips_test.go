package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAControlPlaneIsSpreadAndKeepsItsQuorum(t *testing.T) {
	l := simulatedLab(t, 5)
	l.kubectl("label", "--overwrite", "hosts", "h1", "h2", "h3", "rack=a")
	l.kubectl("label", "--overwrite", "hosts", "h4", "rack=b")
	l.kubectl("label", "hosts", "h5", "rack-")
	shop := clusterOf("shop", "controlPlane: {count: 3}")
	l.says(l.feed(shop).muster("plan", "-f", "-"), "h1,h4,h5")
	l.apply(shop, "--wait")
	l.says(l.muster("get", "hosts", "-l", "muster.dev/cluster=shop", "-o", "jsonpath={.items[*].metadata.name}"), "h1 h4 h5")

	for _, command := range []string{"host drain", "host power off", "host power cycle"} {
		l.refused(l.tryMuster(strings.Fields(command+" h2 h1 h4")...), 1, "would lose its quorum", "without h1, h4", "--force")
	}
	if touched := l.muster("get", "hosts", "-o", "wide"); strings.Contains(touched, "Cordoned") || strings.Contains(touched, "Off") {
		t.Errorf("the refused commands left\n%s", touched)
	}
	l.muster("host", "power", "off", "h1")
	l.refused(l.tryMuster("host", "drain", "h4"), 1, "h1 is off")
	l.says(l.muster("host", "power", "off", "h4", "h5", "--force"), "h4: Off", "h5: Off")
}

func TestASelectorThatNoHostMatchesIsNotRolledOut(t *testing.T) {
	l := simulatedLab(t, 3)
	shop := func(selector string) string {
		return clusterOf("shop", "controlPlane: {count: 1}, workers: [{name: general, count: 1, selector: {matchLabels: {"+selector+"}}}]")
	}
	l.apply(shop(""), "--wait")
	l.refused(l.feed(shop("size: big")).tryMuster("apply", "-f", "-", "--wait"), 1, "h2 is outside the selector: size=big", "muster host replace h2")
	l.says(l.muster("get", "clusters"), "True", "HostsMismatched")
	l.says(l.muster("describe", "cluster", "shop"), "HostsMatch", "muster get hosts --show-labels")
	l.says(l.muster("get", "hosts", "--show-labels", "-l", "muster.dev/namespace=default,muster.dev/cluster=shop"), "muster.dev/group=general")

	l.kubectl("label", "host", "h3", "size=big")
	l.muster("host", "replace", "h2")
	l.muster("wait", "cluster/shop", "--for", "condition=RolledOut", "--timeout", "2m")
	l.says(l.muster("get", "hosts", "-l", "muster.dev/group=general", "-o", "name"), "h3")
}

func TestASlipInAFileChangesNothing(whole *testing.T) {
	t := newStory(whole)
	m := startBareManager(t)
	dir := t.TempDir()
	write := func(name, content string) string {
		m.ok(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		return filepath.Join(dir, name)
	}
	const head = "apiVersion: muster.dev/v1\nkind: Cluster\nmetadata: {name: shop}\nspec:\n  controlPlane: {count: 3}\n"
	const workers = "  workers: [{name: general, count: 2}]\n"
	m.feed(head+workers+"  deletionProtection: true\n  backup: {every: 1h}\n").muster("apply", "-f", "-")
	write("a.yaml", hostInRack("h1", "r1"))

	t.step("an ambiguous file is refused, however it is given", func() {
		twice := head + workers + "  workers: [{name: gpu, count: 1}]\n"
		for content, words := range map[string][]string{
			twice:                                    {"line 7", `key "workers"`, "already defined at line 6"},
			head + "  workers: [{name: general}]\n":  {"spec.workers[0].count", "count: 0"},
			head + workers + "---\n" + head:          {"also described at"},
			head + workers + "  backup: {every: 1d}": {"spec.backup.every", "24h"},
		} {
			file := write("b.yaml", content)
			for _, input := range []string{file, dir, filepath.Join(dir, "*.yaml"), "-"} {
				m.refused(m.feed(content).tryMuster("apply", "-f", input, "--validate=strict"), 1, append(words, "Nothing was applied")...)
			}
			m.refused(m.tryMuster("plan", "-f", file), 1, words[len(words)-1])
		}
		for _, command := range []string{"delete", "get", "describe"} {
			m.refused(m.feed(twice).tryMuster(command, "-f", "-"), 1, "standard input", "already defined")
		}
	})

	t.step("the manager refuses slips from kubectl too", func() {
		m.refused(m.feed(head+"  deletionProtection: true\n  workers: [{name: general}]\n").tryKubectl("apply", "-f", "-"), 1, "spec.workers[0].count")
		m.refused(m.feed(head+"  version: 1.34\n").tryKubectl("apply", "-f", "-"), 1, "spec.version", "v1.34.3")
	})

	t.step("an older file is refused, and the cluster is as it was", func() {
		older := m.feed(strings.Replace(head, "count: 3", "count: 1", 1) + workers)
		for range 2 {
			m.refused(older.tryMuster("apply", "-f", "-"), 1, "spec.deletionProtection", "spec.controlPlane")
		}
		if err := same(m.muster("get", "hosts,clusters", "-o", "jsonpath={range .items[*]}{.metadata.name} {.metadata.generation}{end}"), "shop 1"); err != nil {
			t.Error(err)
		}
	})

	t.step("a Secret is deleted after its users", func() {
		site := write("site.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: bmc}, stringData: {username: u}}\n---\n"+
			"{apiVersion: muster.dev/v1, kind: Host, metadata: {name: h2}, spec: {bmc: {address: 'redfish://127.0.0.1:1', credentials: {name: bmc}}}}\n")
		m.muster("apply", "-f", site)
		m.says(m.muster("get", "-f", site), "secret/bmc", "host.muster.dev/h2")
		m.refused(m.tryMuster("delete", "secret", "bmc"), 1, "in use by host/h2")
		m.says(m.muster("delete", "-f", site), `"h2" deleted`, `"bmc" deleted`)
		m.refused(m.tryMuster("delete", "-f", site), 1, site, "not found")
	})
}

// TestDeleteAllAimedAtTheManagerSparesClusters is about a kubectl that was given the manager's kubeconfig in place of a cluster's.
func TestDeleteAllAimedAtTheManagerSparesClusters(t *testing.T) {
	l := simulatedLab(t, 1)
	l.apply(planesOnly("shop", 1), "--wait")
	l.kubectl("delete", "all", "--all")
	if deleted := l.muster("get", "cluster", "shop", "-o", "jsonpath={.metadata.deletionTimestamp}"); deleted != "" {
		t.Errorf("the cluster was deleted at %s", deleted)
	}
}

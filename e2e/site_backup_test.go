package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/internal/manager/kv/kvtest"
)

func TestABackupMovesASiteThroughEveryKindOfStore(t *testing.T) {
	m := startBareManager(t)
	m.feed(hostInRack("h1", "r1")+"---\n{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: hunter2}}\n").muster("apply", "-f", "-")
	dir := t.TempDir()
	file, key := filepath.Join(dir, "site.backup"), filepath.Join(m.dir, "encryption.key")
	m.says(m.muster("restore", "review"), "never been restored")
	m.muster("backup", file)
	m.says(m.muster("backup", "verify", file, "--encryption-key-file", key), "hosts 1", "the encryption key", "the key opens it")

	m.refused(m.tryMuster("backup", key), 1, "exists and is no backup")
	m.refused(m.tryMuster("restore", file, "--data-dir", m.dir), 1, "another manager is running")
	m.refused(m.tryMuster("restore", file, "--data-dir", dir), 1, "The backup needs the key")
	whole := m.tryMuster("backup", "-").stdout
	m.refused(m.feed(whole[:len(whole)-1]).tryMuster("restore", "-", "--data-dir", dir, "--encryption-key-file", key), 1, "cut short")
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Errorf("the refused restores left %v", left)
	}

	// The kubeconfig of the first store must open them all.
	first := filepath.Join(dir, "kubeconfig")
	m.must(m.try("cp", m.kubeconfig(), first))
	base := m.with("MUSTER_CONFIG="+first, "MUSTER_ENCRYPTION_KEY_FILE="+key)
	stores := []string{
		kvtest.New(t, kvtest.OldEtcd, kvtest.Loopback(1)).Start().Remote("site").String(),
		kvtest.New(t, kvtest.Consul, kvtest.Loopback(1)).Start().Remote("site").String(), "",
	}
	for i, store := range stores {
		m.kill()
		m.shell, m.dir = base.with("MUSTER_STORE="+store), t.TempDir()
		m.muster("restore", file, "--data-dir", m.dir)
		m.refused(m.tryMuster("restore", file, "--data-dir", m.dir), 1, "a restore overwrites nothing")
		m.start()
		m.says(m.muster("restore", "review"), fmt.Sprint("Epoch ", i+1), "SilentHosts", "The site is frozen")
		m.muster("restore", "accept", "host", "h1")
		m.says(m.muster("restore", "resume"), "Every host agrees", "not frozen")
		m.says(m.muster("get", "secret", "db", "-o", "go-template={{.data.password | base64decode}}"), "hunter2")
		m.muster("backup", file)
	}
}

// restoreSite follows docs/site-backup.md on the lab's manager.
func (l *lab) restoreSite(file string) {
	l.t.Helper()
	l.on("m1", `
		systemctl stop muster-server
		mv /var/lib/muster/server/etcd /var/lib/muster/server/etcd.before-`+file+`
		muster restore /root/`+file+`
		systemctl start muster-server`)
}

func (l *lab) backUpSite(file string) {
	l.t.Helper()
	l.on("m1", "muster --config /var/lib/muster/server/admin.kubeconfig backup /root/"+file)
}

func (l *lab) awaitOutput(words string, args ...string) (output string) {
	l.t.Helper()
	eventually(l.t, "muster says "+words, func() error {
		r := l.tryMuster(args...)
		if output = r.stdout; !strings.Contains(output, words) {
			return errors.New(r.String())
		}
		return nil
	})
	return output
}

func TestRestoringABackupThatPredatesARunningCluster(t *testing.T) {
	l := realLab(t, 2, "--heartbeat", "1s")
	l.apply("{apiVersion: muster.dev/v1, kind: Pool, metadata: {name: pods}, spec: {use: pods, ranges: [10.128.0.0/14]}}")
	l.backUpSite("empty")
	l.apply(planesOnly("demo", 1), "--wait")
	l.backUpSite("bare")
	app := appYAML("web", "", `image: "localhost/busybox:lab", command: [httpd, -f, -p, "8080", -h, /etc], ports: [{port: 8080, scope: public}]`)
	l.apply(app, "--wait")
	const holdings = "jsonpath={.status.addresses[0]} {.status.podCIDRs[0]}"
	held, tenant := strings.Fields(l.muster("get", "cluster", "demo", "-o", holdings)), l.tenant("demo")
	host := l.muster("get", "hosts", "-l", "muster.dev/cluster=demo", "-o", "jsonpath={.items[0].metadata.name}")
	signs := func() string {
		return l.on(host, "pidof etcd kube-apiserver; sha256sum /var/lib/muster/agent/state.json") + tenant.kubectl("get", "deployment", "web", "-o", "jsonpath={.metadata.uid}")
	}
	before := signs()
	wantUntouched := func() {
		t.Helper()
		if after := signs(); after != before {
			t.Fatalf("the cluster was\n%s\nand is\n%s", before, after)
		}
		eventually(t, "the App answers", func() error {
			return l.try("timeout", "5", "busybox", "wget", "-qO-", "http://"+held[0]+":8080/hostname").err()
		})
	}

	t.Log("a backup that knows the cluster, and not its App")
	l.restoreSite("bare")
	l.says(l.awaitOutput("the Apps web", "restore", "review"), "ChangedCluster default/demo")
	l.refused(l.tryMuster("host", "power", "off", host), 1, "frozen")
	l.muster("restore", "resume")
	l.awaitOutput("differ from it", "get", "cluster", "demo", "-o", "jsonpath={.status.conditions}")
	l.muster("host", "check", host)
	wantUntouched()

	t.Log("the operator applies the App again, and accepts")
	l.apply(app)
	l.muster("restore", "accept", "cluster", "demo")
	l.awaitOutput("did not make", "get", "app", "web", "-o", "jsonpath={.status.conditions}")
	tenant.kubectl("delete", "deployment,service", "web")
	l.awaitOutput("True", "get", "app", "web", "-o", "jsonpath={.status.conditions[0].status}")
	l.apply(planesOnly("demo", 1), "--wait")
	before = signs()
	wantUntouched()

	t.Log("a backup that does not know the cluster, whose host is silent")
	l.on(host, "systemctl stop muster-agent")
	l.restoreSite("empty")
	l.awaitOutput("\n  "+host+": not heard", "restore", "review")
	l.muster("restore", "resume")
	l.apply(planesOnly("young", 1))
	l.awaitOutput("may be using any free address", "get", "cluster", "young", "-o", "jsonpath={.status.conditions}")
	wantUntouched()

	t.Log("its host reports")
	l.on(host, "systemctl start muster-agent")
	l.says(l.awaitOutput("UnknownCluster default/demo", "restore", "review"), held...)
	if given := l.awaitOutput("/16", "get", "cluster", "young", "-o", holdings); strings.Contains(given, held[0]+" ") || strings.Contains(given, held[1]) {
		t.Errorf("the new cluster has %s, and the old one %s", given, held)
	}
	if status := l.host(host).Status; status.Claim != nil || status.Phase != "Quarantined" {
		t.Errorf("%s is %s, with the claim %+v", host, status.Phase, status.Claim)
	}
	l.muster("delete", "cluster", "young")
	wantUntouched()

	t.Log("the operator gives the cluster up")
	l.on(host, "systemctl stop muster-agent; muster agent wipe; systemctl start muster-agent")
	l.awaitOutput("Every host agrees", "restore", "review")
	l.awaitOutput("Available", "get", "host", host)
}

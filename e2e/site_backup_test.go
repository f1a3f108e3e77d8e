package e2e

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/backup/offsite/s3test"
	"github.com/muster/muster/internal/manager/kv/kvtest"
)

func TestABackupMovesASiteThroughEveryKindOfStore(whole *testing.T) {
	t := newStory(whole)
	m := startBareManager(t)
	m.feed(hostInRack("h1", "r1")+"---\n{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: hunter2}}\n").muster("apply", "-f", "-")
	dir := t.TempDir()
	file, key := filepath.Join(dir, "site.backup"), filepath.Join(m.dir, "encryption.key")

	t.step("a backup is taken and verified", func() {
		m.says(m.muster("restore", "review"), "never been restored")
		m.muster("backup", file)
		m.says(m.muster("backup", "verify", file, "--encryption-key-file", key), "hosts 1", "the encryption key", "the key opens it")
	})

	t.step("a mistaken backup or restore changes nothing", func() {
		m.refused(m.tryMuster("backup", key), 1, "exists and is no backup")
		m.refused(m.tryMuster("restore", file, "--data-dir", m.dir), 1, "another manager is running")
		m.refused(m.tryMuster("restore", file, "--data-dir", dir), 1, "The backup needs the key")
		whole := m.tryMuster("backup", "-").stdout
		m.refused(m.feed(whole[:len(whole)-1]).tryMuster("restore", "-", "--data-dir", dir, "--encryption-key-file", key), 1, "cut short")
		if left, _ := os.ReadDir(dir); len(left) != 1 {
			t.Errorf("the refused restores left %v", left)
		}
	})

	// A restore ends the certificate of the first store, and its manager writes another.
	first := filepath.Join(dir, "kubeconfig")
	m.must(m.try("cp", m.kubeconfig(), first))
	base := m.with("MUSTER_ENCRYPTION_KEY_FILE=" + key)
	stores := []string{
		kvtest.New(t, kvtest.OldEtcd, kvtest.Loopback(1)).Start().Remote("site").String(),
		kvtest.New(t, kvtest.Consul, kvtest.Loopback(1)).Start().Remote("site").String(), "",
	}
	for i, store := range stores {
		t.step("it is restored into "+[]string{"etcd", "Consul", "the embedded store"}[i], func() {
			m.kill()
			m.dir = t.TempDir()
			m.shell = base.with("MUSTER_STORE="+store, "MUSTER_CONFIG="+m.kubeconfig())
			m.muster("restore", file, "--data-dir", m.dir)
			m.refused(m.tryMuster("restore", file, "--data-dir", m.dir), 1, "a restore overwrites nothing")
			m.start()
			m.refused(m.tryMuster("check", "--config", first), 1, "by a restore of the site", "copy admin.kubeconfig")
			m.says(m.muster("restore", "review"), fmt.Sprint("Epoch ", i+1), "SilentHosts", "The site is frozen")
			m.muster("restore", "accept", "host", "h1")
			m.says(m.muster("restore", "resume"), "Every host agrees", "not frozen")
			m.says(m.muster("get", "secret", "db", "-o", "go-template={{.data.password | base64decode}}"), "hunter2")
			m.muster("backup", file)
		})
	}
}

func TestRestoringFromADirectoryMakesAllOrNothing(t *testing.T) {
	m := startBareManager(t)
	place, key := filepath.Join(t.TempDir(), "copies"), filepath.Join(m.dir, "encryption.key")
	config := m.feed(fmt.Sprintf("apiVersion: muster.dev/v1\nkind: SiteConfig\nmetadata: {name: default}\nspec: {backup: {to: %q}}\n", "file://"+place))
	if applied := config.tryKubectl("apply", "-f", "-"); applied.err() != nil || applied.stderr != "" {
		t.Fatal(applied)
	}
	m.kubectl("wait", "siteconfig/default", "--for=condition=CopiedOffSite", "--timeout=90s")
	config.kubectl("delete", "-f", "-", "--timeout=90s")
	m.says(m.kubectl("get", "siteconfigs"), "NoDestination")
	m.kill()

	blank, otherKey := filepath.Join(t.TempDir(), "blank"), filepath.Join(t.TempDir(), "key")
	m.must(m.try("sh", "-c", "head -c 32 /dev/urandom | base64 >"+otherKey))
	restore := func(args ...string) result {
		return m.tryMuster(append([]string{"restore", "--data-dir", blank}, args...)...)
	}
	m.says(m.must(restore("file://"+place, "--list")), "scheduled")
	m.refused(restore("file://"+place), 1, "--encryption-key-file")
	m.refused(restore("file://"+place, "--encryption-key-file", otherKey), 1, "it needs the encryption key")
	m.refused(restore("file://"+place+"x", "--encryption-key-file", key), 1, "holds no backup")
	m.refused(restore(place+"x", "--encryption-key-file", key), 1, "no such file")
	m.refused(restore(place, "--encryption-key-file", key, "--backup", "yesterday"), 1, "--list shows")
	m.refused(m.with("AWS_ACCESS_KEY_ID=").tryMuster("restore", "s3://bucket", "--s3-endpoint", "http://127.0.0.1:1"), 2, "AWS_ACCESS_KEY_ID")
	if _, err := os.Stat(blank); err == nil {
		t.Errorf("the refused restores made %s", blank)
	}
	m.must(restore(filepath.Join(m.dir, "backups"), "--encryption-key-file", key, "--data-dir", t.TempDir()))
	m.must(restore(place, "--encryption-key-file", key))
	m.dir = blank
	m.shell = m.with("MUSTER_CONFIG=" + m.kubeconfig())
	m.start()
	m.says(m.muster("restore", "review"), "Epoch 1", "The site is frozen")
}

// restoreSite follows docs/tasks/restore-site.md on the lab's manager.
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

func TestARunningClusterOutlivesItsSitesStoreAndManager(whole *testing.T) {
	t := newStory(whole)
	l := realLab(t, 2, "--heartbeat", "1s")
	// The lab gives this machine the address before its first manager's.
	managerAddress := netip.MustParseAddrPort(l.muster("get", "members", "-o", "jsonpath={.items[0].status.address}"))
	s3 := s3test.Start(t, managerAddress.Addr().Prev())
	l.apply("{apiVersion: muster.dev/v1, kind: Pool, metadata: {name: pods}, spec: {use: pods, ranges: [10.128.0.0/14]}}")
	l.backUpSite("empty")
	l.apply(planesOnly("demo", 1), "--wait")
	l.backUpSite("bare")
	l.apply(appYAML("web", "", `image: "localhost/busybox:lab", command: [httpd, -f, -p, "8080", -h, /etc], ports: [{port: 8080, scope: public}]`), "--wait")
	const holdings = "jsonpath={.status.addresses[0]} {.status.podCIDRs[0]}"
	held, tenant := strings.Fields(l.muster("get", "cluster", "demo", "-o", holdings)), l.tenant("demo")
	host := l.muster("get", "hosts", "-l", "muster.dev/cluster=demo", "-o", "jsonpath={.items[0].metadata.name}")
	signs := func() string {
		return l.on(host, "pidof etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kube-proxy containerd httpd") +
			tenant.kubectl("get", "deployments,pods", "-o", "jsonpath={.items[*].metadata.uid}")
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
	wantManaged := func() {
		t.Helper()
		l.muster("token", "confirm", "--all")
		l.awaitOutput("Every host agrees", "restore", "review")
		l.awaitOutput("True", "get", "app", "web", "-o", "jsonpath={.status.conditions[0].status}")
		l.apply(planesOnly("demo", 1), "--wait")
		l.says(l.muster("get", "cluster", "demo", "-o", holdings), held...)
		l.tenant("demo").kubectl("get", "nodes")
		wantUntouched()
	}
	const telltale = "for-the-tenant-alone"

	t.step("a backup that knows the cluster, and not its App", func() {
		l.restoreSite("bare")
		l.says(l.awaitOutput("the Apps web", "restore", "review"), "ChangedCluster default/demo", "sealed records")
		l.refused(l.tryMuster("host", "power", "off", host, "--force"), 1, "frozen")
		l.muster("restore", "resume")
		l.awaitOutput("differ from it", "get", "cluster", "demo", "-o", "jsonpath={.status.conditions}")
		l.muster("restore", "accept", "cluster", "demo")
		wantManaged()
	})

	t.step("a backup that does not know the cluster, whose host is silent", func() {
		l.on(host, "systemctl stop muster-agent")
		l.restoreSite("empty")
		l.awaitOutput("\n  "+host+": not heard", "restore", "review")
		l.muster("restore", "resume")
		l.apply(planesOnly("young", 1))
		l.awaitOutput("may be using any free address", "get", "cluster", "young", "-o", "jsonpath={.status.conditions}")
		l.muster("delete", "cluster", "young")
	})

	t.step("its host reports, and it is taken back", func() {
		l.on(host, "systemctl start muster-agent")
		l.says(l.awaitOutput("UnknownCluster default/demo", "restore", "review"), held...)
		l.muster("restore", "accept", "cluster", "demo")
		wantManaged()
	})

	t.step("the site copies itself to S3", func() {
		l.says(l.muster("get", "siteconfig"), "NoDestination")
		tenant.kubectl("create", "configmap", "saved", "--from-literal", "text="+telltale)
		l.wantOnlyInDownloads("demo", telltale)
		tenant.kubectl("delete", "configmap", "saved")
		l.apply(fmt.Sprintf(`
{apiVersion: v1, kind: Secret, metadata: {name: s3, namespace: ops}, stringData: {AWS_ACCESS_KEY_ID: %s, AWS_SECRET_ACCESS_KEY: %s, ca.crt: %q}}
---
apiVersion: muster.dev/v1
kind: SiteConfig
metadata: {name: default}
spec:
  backup: {to: "s3://%s/site", endpoint: %q, credentials: {namespace: ops, name: s3}}
`, s3test.AccessKey, s3test.SecretKey, s3.Authority, s3test.Bucket, s3.Endpoint))
		configured, err := strconv.Atoi(l.muster("get", "secret", "s3", "-n", "ops", "-o", "jsonpath={.metadata.resourceVersion}"))
		eventually(t, "S3 has a backup from after that", func() error {
			name := l.muster("get", "siteconfig", "default", "-o", "jsonpath={.status.lastCopy.name}")
			if backup.ParseEntries(name).Newest().Revision <= uint64(configured) {
				return errors.Join(err, errors.New(l.muster("get", "siteconfig", "default", "-o", "jsonpath={.status}")))
			}
			return nil
		})
	})

	t.step("the encryption key is replaced, on the host and at S3 too", func() {
		if said := l.muster("rotate", "encryption-key", "--timeout", "3m"); strings.Contains(said, "Left under") {
			t.Error(said)
		}
		wantUntouched()
	})

	t.step("the manager is lost with its disk, and only the new key is left", func() {
		l.on("m1", fmt.Sprintf(`
		systemctl stop muster-server
		tail -n 1 /var/lib/muster/server/encryption.key >/root/encryption.key
		rm -r /var/lib/muster/server
		echo '%s' >/root/s3.crt`, s3.Authority))
		restore := func(place string) result {
			return l.tryOn("m1", fmt.Sprintf("AWS_ACCESS_KEY_ID=%s AWS_SECRET_ACCESS_KEY=%s muster restore %s --s3-endpoint %s --s3-ca /root/s3.crt --encryption-key-file /root/encryption.key",
				s3test.AccessKey, s3test.SecretKey, place, s3.Endpoint))
		}
		l.refused(restore("s3://backups/stie"), 1, "holds no backup")
		l.on("m1", "test ! -e /var/lib/muster/server")
		l.must(restore("s3://backups/site"))
		l.wantNotOnManager(telltale)
		l.on("m1", "systemctl start muster-server")
		if review := l.awaitOutput("The site is frozen", "restore", "review"); strings.Contains(review, "MissingFiles") {
			t.Errorf("the review is:\n%s", review)
		}
		l.muster("restore", "resume")
		wantManaged()
	})

	t.step("a snapshot that came from S3 restores", func() {
		requested := l.muster("get", "snapshots", "-o", `jsonpath={.items[?(@.status.cause=="Requested")].metadata.name}`)
		l.muster("restore", "--cluster", "demo", "--snapshot", requested, "--wait")
		eventually(t, "the cluster has what the snapshot had", func() error { return tenant.tryKubectl("get", "configmap", "saved").err() })
	})
}

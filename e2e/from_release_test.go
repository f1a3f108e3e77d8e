package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/testenv"
)

// releasedSite is a lab that the last release made, with three managers and the cluster demo of the tenant shop.
type releasedSite struct {
	*lab
	released string
	// shop has the tenant's token, and k is the administrator of its cluster.
	shop, k       shell
	shopConfig    string
	revoked       shell
	plane, worker string
	snapshot      string
	// records and programs are what they were under the release.
	records, programs string
}

// TestTheWayFromTheRelease moves a site that the last release made to this build. Each step builds on the last.
func TestTheWayFromTheRelease(whole *testing.T) {
	t := newStory(whole)
	needRealLab(t)
	released := releasedMuster(t)
	s := &releasedSite{lab: newLab(t), released: released}
	t.step("the release makes a site", s.makeSite)
	t.step("the managers are upgraded one at a time, and the format waits for the last", s.upgradeManagers)
	t.step("the release's agents keep their volume", s.keepsTheVolume)
	t.step("the agents are upgraded", s.upgradeAgents)
	t.step("the agents go back to the release, and forward again", s.rollAgentsBack)
	t.step("the new agents keep the volume", s.keepsTheVolume)
	t.step("the release's backup of the site restores", s.restoreBackup)
	t.step("the release's snapshot restores", s.restoreSnapshot)
}

// releasedMuster returns the last release's binary. `make test` builds it beforehand, since a test cannot fetch modules.
func releasedMuster(t testing.TB) string {
	path, _ := filepath.Abs("../bin/muster-released")
	if _, err := os.Stat(path); err != nil {
		builder := shell{t: t, env: os.Environ()}
		if output, err := builder.command(t.Context(), "../scripts/build-released").CombinedOutput(); err != nil {
			testenv.Unable(t, fmt.Sprintf("this test needs the last release; run scripts/build-released: %v\n%s", err, output))
		}
	}
	return path
}

// old runs the release's binary.
func (s *releasedSite) old(as shell, args ...string) string {
	s.t.Helper()
	return as.must(as.try(s.released, args...))
}

// through returns a shell that calls one manager, past the front door.
func (s *releasedSite) through(manager string) shell {
	path := s.disk(manager, "var/lib/muster/server/admin.kubeconfig")
	return s.with("MUSTER_CONFIG="+path, "KUBECONFIG="+path)
}

func (s *releasedSite) makeSite() {
	s.old(s.shell, "lab", "up", "--hosts", "2", "--managers", "3")
	s.old(s.feed("{apiVersion: muster.dev/v1, kind: Tenant, metadata: {name: shop}, spec: {maxHosts: 2}}"), "apply", "-f", "-")
	s.shopConfig = s.save(s.old(s.shell, "token", "create", "--role", "tenant", "--namespace", "shop", "-o", "kubeconfig"))
	s.shop = s.with("MUSTER_CONFIG=" + s.shopConfig)
	s.revoked = s.with("MUSTER_CONFIG=" + s.save(s.old(s.shell, "token", "create", "--role", "tenant", "--namespace", "gone", "-o", "kubeconfig")))
	listed := strings.Split(s.old(s.shell, "token", "list", "--namespace", "gone"), "\n")
	s.old(s.shell, "token", "revoke", strings.Fields(listed[1])[0])

	s.old(s.shell, "token", "create", "--role", "tenant", "--namespace", "slip")

	cluster := clusterOf("demo", "controlPlane: {count: 1}, workers: [{name: general, count: 1}], backup: {every: 24h, keep: 20}")
	s.old(s.shop.feed(cluster+"---\n"+tellerYAML("hello", "hunter2")), "apply", "-f", "-", "--wait")
	s.k = s.with("KUBECONFIG=" + s.save(s.old(s.shop, "kubeconfig", "demo")))
	s.k.kubectl("apply", "-f", "../examples/volume.yaml")
	s.k.kubectl("wait", "pod/diarist", "--for", "condition=Ready", "--timeout", "4m")
	s.k.kubectl("exec", "diarist", "--", "sh", "-c", "echo precious >/data/treasure")
	s.k.kubectl("create", "configmap", "marker", "--from-literal", "written=before")
	hostOf := func(group string) string {
		return s.old(s.shell, "get", "hosts", "-l", api.LabelGroup+"="+group, "-o", "jsonpath={.items[0].metadata.name}")
	}
	s.plane, s.worker = hostOf(api.ControlPlaneGroup), hostOf("general")

	s.snapshot = filepath.Base(strings.Fields(s.old(s.shop, "backup", "--cluster", "demo"))[0])
	s.backUpSite("released")
	s.records, s.programs = s.listRecords(), s.listPrograms()
	s.says(s.records, "Cluster shop/demo", "App shop/teller", "Secret shop/db", "Snapshot shop/"+s.snapshot, "Tenant /shop", "Host /h2", "Release /v1")
	s.says(s.programs, "etcd", "kube-apiserver", "kubelet", "containerd", "httpd", "sleep", "muster")
}

// listRecords has a line for each resource and each token.
func (s *releasedSite) listRecords() string {
	const line = `{range .items[*]}{.kind} {.metadata.namespace}/{.metadata.name} {.metadata.uid} {.spec} {.data} {.status.digest} {.status.claim.uid} {.status.claim.cluster} {.status.claim.group} {.status.claim.podCIDRs} {.status.endpoint}{"\n"}{end}`
	records := s.muster("get", "hosts,clusters,apps,snapshots,releases,pools,tenants,secrets", "--all-namespaces", "-o", "jsonpath="+line) + "\n"
	admin, err := client.FromKubeconfig(filepath.Join(s.dir, "admin.kubeconfig"))
	s.ok(err)
	tokens, err := admin.Tokens(s.t.Context())
	s.ok(err)
	for _, token := range tokens {
		records += fmt.Sprintln("Token", token.ID, token.Role, token.Namespace, token.Expires.Unix())
	}
	return records
}

// listPrograms has a line, with its process id, for each program that serves the tenant.
func (s *releasedSite) listPrograms() (programs string) {
	const script = `for p in /proc/[0-9]*; do echo "$(hostname) ${p#/proc/} $(tr '\0' ' ' <$p/cmdline | cut -d' ' -f1-3 | head -1)"; done 2>/dev/null |
		grep -E '^[^ ]+ [0-9]+ [^ ]*(etcd|kube|containerd|httpd|sleep|muster[^ ]* program)'`
	return s.on(s.plane, script) + "\n" + s.on(s.worker, script) + "\n"
}

func (s *releasedSite) wantAllOf(what, before, now string) {
	s.t.Helper()
	for line := range strings.Lines(before) {
		if !strings.Contains(now, strings.TrimSpace(line)) {
			s.t.Fatalf("the %s lack\n%sand are\n%s", what, line, now)
		}
	}
}

func (s *releasedSite) awaitRolledOut() {
	s.t.Helper()
	eventually(s.t, "the cluster is rolled out", func() error {
		const conditions = `jsonpath={.status.conditions[?(@.type=="Ready")].status} {.status.conditions[?(@.type=="RolledOut")].status}`
		return same(s.shop.tryMuster("get", "cluster", "demo", "-o", conditions).stdout, "True True")
	})
}

// wantUndisturbed checks that the tenant has all that it had, and that none of its programs has restarted.
func (s *releasedSite) wantUndisturbed() {
	s.t.Helper()
	s.awaitRolledOut()
	s.wantAllOf("programs", s.programs, s.listPrograms())
	s.wantData()
	s.refused(s.revoked.tryMuster("get", "clusters"), 1, "logged in")
}

func (s *releasedSite) wantData() {
	s.t.Helper()
	eventually(s.t, "the volume and the App answer", func() error {
		r := s.k.tryKubectl("exec", "diarist", "--", "sh", "-c", "cat /data/treasure; wget -qO- http://teller:8080/")
		return errors.Join(r.err(), same(r.stdout, "precious\nhello hunter2 hunter2\n"))
	})
}

// watchToken calls with the tenant's token until it is stopped. A manager that restarts may drop a call, and none may refuse one.
func (s *releasedSite) watchToken() (stop func()) {
	tenant, err := client.FromKubeconfig(s.shopConfig)
	s.ok(err)
	return testenv.Background(func(ctx context.Context) {
		answered := false
		for tick := time.Tick(250 * time.Millisecond); ctx.Err() == nil; <-tick {
			_, err := tenant.Clusters("shop").Get(ctx, "demo", metav1.GetOptions{})
			if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
				s.t.Errorf("the tenant was refused its cluster: %v", err)
				return
			}
			answered = answered || err == nil
		}
		if !answered {
			s.t.Error("the tenant got no answer")
		}
	})
}

func (s *releasedSite) upgradeManager(name string) {
	s.t.Helper()
	// All machines of a lab share one file, so it is replaced and not written to.
	installed := s.disk(name, "usr/local/bin/muster")
	s.must(s.try("cp", musterPath, installed+".new"))
	s.ok(os.Rename(installed+".new", installed))
	s.on(name, "systemctl restart muster-server")
}

func (s *releasedSite) awaitFormat(manager, want string) {
	s.t.Helper()
	says := "jsonpath={.metadata.annotations." + strings.ReplaceAll(api.AnnotationStore, ".", `\.`) + "}"
	eventually(s.t, manager+" says what format the store has", func() error {
		return same(s.through(manager).tryMuster("get", "member", manager, "-o", says).stdout, want)
	})
}

func (s *releasedSite) upgradeManagers() {
	defer s.watchToken()()
	newField := []string{"patch", "cluster", "demo", "-n", "shop", "--type", "merge", "-p", `{"spec": {"backup": {"skipLast": true}}}`}
	for _, step := range []struct{ manager, waitsFor string }{{"m1", "m2 (upgrade it), m3 (upgrade it)"}, {"m2", "m3 (upgrade it)"}} {
		s.upgradeManager(step.manager)
		s.awaitFormat(step.manager, "format 1; 2 waits for "+step.waitsFor)
		upgraded, old := s.through(step.manager), s.through("m3")
		s.refused(upgraded.tryKubectl(newField...), 1, "spec.backup.skipLast", "format 2", "m3")

		upgraded.kubectl("create", "secret", "generic", "by-"+step.manager, "--from-literal", "k=v")
		old.kubectl("label", "secret", "by-"+step.manager, "seen=m3")
		s.says(upgraded.kubectl("get", "secret", "by-"+step.manager, "--show-labels"), "seen=m3")
		s.old(s.shop, "backup", "--cluster", "demo")
		s.wantUndisturbed()
	}
	s.upgradeManager("m3")
	for _, manager := range []string{"m1", "m2", "m3"} {
		s.awaitFormat(manager, "format 2")
	}
	waysBack, _ := filepath.Glob(s.disk("m*", "var/lib/muster/server/format-1.backup"))
	if len(waysBack) == 0 {
		s.t.Fatal("the format rose without a backup for the way back")
	}
	s.old(s.shell, "backup", "verify", waysBack[0], "--encryption-key-file", s.disk("m1", "var/lib/muster/server/encryption.key"))
	s.kubectl(append(newField, "--dry-run=server")...)
	s.wantAllOf("records", s.records, s.listRecords())
	s.wantUndisturbed()
	s.muster("check")
	s.refused(s.tryMuster("host", "power", "off", s.plane), 1, s.plane+" is its only etcd member")
	s.awaitOutput("slip", "get", "tenants")
	// The front door is still the release's.
	s.refused(s.tryMuster("rotate", "site-ca"), 1, "too old to follow")
}

func (s *releasedSite) upgradeAgents() {
	defer s.watchToken()()
	s.says(s.muster("upgrade", "agents", "--timeout", "4m"), "Done: 2 of 2")
	digest := s.must(s.try("sha256sum", musterPath))[:64]
	for _, host := range []string{s.plane, s.worker} {
		s.says(s.on(host, runningAgent), digest+"  -\n"+digest)
	}
	s.shop.muster("backup", "--cluster", "demo")
	s.wantAllOf("records", s.records, s.listRecords())
	s.wantUndisturbed()
}

func (s *releasedSite) rollAgentsBack() {
	s.says(s.muster("upgrade", "agents", "--binary", s.released, "--timeout", "4m"), "Done: 2 of 2")
	digest := s.must(s.try("sha256sum", s.released))[:64]
	s.says(s.on(s.worker, runningAgent), digest+"  -\n"+digest)
	s.wantUndisturbed()
	s.says(s.muster("upgrade", "agents", "--timeout", "4m"), "Done: 2 of 2")
	s.wantUndisturbed()
}

func (s *releasedSite) keepsTheVolume() {
	s.shop.muster("scale", "cluster", "demo", "--replicas", "0")
	const rolledOut = `{.status.conditions[?(@.type=="RolledOut")]`
	s.awaitOutput("False HoldsData", "get", "cluster", "demo", "-n", "shop", "-o", "jsonpath="+rolledOut+".status} "+rolledOut+".reason}")
	s.wantData()
	s.shop.muster("scale", "cluster", "demo", "--replicas", "1", "--wait")
	s.wantUndisturbed()
}

func (s *releasedSite) restoreBackup() {
	s.muster("lab", "kill", "m2", "m3")
	s.restoreSite("released")
	// The restore has ended the old certificate, and the release's lab does not fetch the new one.
	door := s.kubectl("config", "view", "-o", "jsonpath={.clusters[0].cluster.server}")
	eventually(s.t, "the manager's new kubeconfig works", func() error {
		s.ok(os.WriteFile(filepath.Join(s.dir, "admin.kubeconfig"), []byte(s.on("m1", "muster server kubeconfig --server "+door)), 0o600))
		return s.tryMuster("check").err()
	})
	s.awaitOutput("Frozen", "get", "cluster", "demo", "-n", "shop")
	s.wantAllOf("records", s.records, s.listRecords())
	// The cluster was scaled after the backup, and its host keeps the later spec.
	says(s.t, "ChangedCluster", func() result { return s.tryMuster("restore", "review") })
	s.muster("restore", "resume")
	eventually(s.t, "the cluster is accepted", func() error { return s.tryMuster("restore", "accept", "cluster", "demo", "-n", "shop").err() })
	s.wantAllOf("records", s.records, s.listRecords())
	s.refused(s.shop.tryMuster("kubeconfig", "demo"), 1, "suspended")
	s.muster("token", "confirm", "--all")
	s.wantUndisturbed()
}

func (s *releasedSite) restoreSnapshot() {
	s.k.kubectl("delete", "configmap", "marker")
	s.shop.muster("restore", "--cluster", "demo", "--snapshot", s.snapshot, "--wait")
	s.ok(same(s.k.kubectl("get", "configmap", "marker", "-o", "jsonpath={.data.written}"), "before"))
	s.wantData()
}

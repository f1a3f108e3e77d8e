package e2e

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestATeamTendsItsHostsAndIsOffboarded(whole *testing.T) {
	t := newStory(whole)
	l := simulatedLab(t, 3)
	const tenant = "{apiVersion: muster.dev/v1, kind: Tenant, metadata: {name: shop}, spec: {maxHosts: 2}}"
	as := func(args ...string) shell {
		path := l.save(l.muster(append([]string{"token", "create", "-o", "kubeconfig"}, args...)...))
		return l.with("MUSTER_CONFIG="+path, "KUBECONFIG="+path)
	}
	l.apply(tenant)
	l.refused(l.tryMuster("token", "create", "--role", "tenant", "-n", "shpo"), 1, "has no Tenant", "Did you mean shop?")
	team := as("--role", "tenant", "-n", "shop")
	team.feed("{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: web}, spec: {controlPlane: {count: 1}, workers: [{name: w, count: 1}]}}").
		muster("apply", "-f", "-", "--wait")
	team.kubectl("create", "secret", "generic", "vault", "--from-literal", "key=sesame")
	worker := filepath.Base(strings.TrimSpace(team.muster("get", "hosts", "-l", "muster.dev/group=w", "-o", "name")))

	t.step("viewers look, and change nothing", func() {
		for _, viewer := range []shell{as("--role", "viewer"), as("--role", "viewer", "-n", "shop")} {
			l.says(viewer.muster("describe", "cluster", "web", "-n", "shop")+viewer.muster("describe", "host", worker)+viewer.muster("get", "tenants,releases,siteconfigs"), worker, "claimed")
			l.refused(viewer.tryMuster("get", "secrets", "-n", "shop"), 1, "reads no Secret")
			l.refused(viewer.tryMuster("kubeconfig", "web", "-n", "shop"), 1, "only for administrators and tenants")
			l.refused(viewer.tryMuster("host", "uncordon", worker), 1, "only for administrators and tenants")
		}
	})

	t.step("the team tends its hosts", func() {
		team.muster("host", "drain", worker)
		l.awaitOutput("Drained", "get", "host", worker)
		team.muster("host", "undrain", worker)
		team.muster("host", "power", "cycle", worker)
		team.muster("host", "replace", worker, "--wait")
		if hosts := l.muster("get", "hosts"); strings.Contains(hosts, "Cordoned") || strings.Contains(hosts, "Drained") {
			t.Errorf("the tenant has left its mark: %s", hosts)
		}
	})

	t.step("offboarding leaves nothing to the old team or the next", func() {
		l.says(l.muster("offboard", "shop", "--dry-run"), "web", "vault", "with --erase-snapshots (dry run)")
		l.refused(l.tryMuster("offboard", "shop"), 1, "muster offboard shop --erase-snapshots")
		done := l.tryMuster("offboard", "shop", "--erase-snapshots")
		l.says(l.must(done)+done.stderr, "namespace/shop offboarded", "muster host clear --from shop")
		l.muster("host", "clear", "--from", "shop")
		l.apply(tenant)
		for _, refusal := range []result{team.tryMuster("kubeconfig", "web"), team.tryMuster("get", "clusters"), team.tryKubectl("get", "clusters"), team.feed(tenantsCluster).tryMuster("apply", "-f", "-")} {
			l.refused(refusal, 1, "revoked")
		}
		if left := as("--role", "tenant", "-n", "shop").muster("get", "clusters,secrets,snapshots,events,hosts", "-o", "name"); left != "" {
			t.Errorf("the next team finds %s", left)
		}
	})
}

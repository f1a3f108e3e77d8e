package e2e

import (
	"strings"
	"testing"
)

func TestWhatATenantLeftOnAHostReachesNoOther(t *testing.T) {
	l := realLab(t, 1)
	const cluster = "{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: web}, spec: {controlPlane: {count: 1}, backup: {skipLast: true}}}"
	l.apply("{apiVersion: muster.dev/v1, kind: Tenant, metadata: {name: shop}, spec: {maxHosts: 1, wipe: {paths: [/var/lib/rook]}}}")
	l.apply(cluster, "-n", "shop", "--wait", "--timeout", "4m")
	l.on("h1", "mkdir -p /var/lib/rook /var/lib/hidden; echo orders >/var/lib/rook/osd; echo orders >/var/lib/hidden/dump")
	l.muster("delete", "cluster", "web", "-n", "shop", "--timeout", "2m")
	if left := strings.Fields(l.on("h1", "find /var/lib/rook /var/lib/hidden -type f 2>/dev/null || true")); len(left) != 1 || left[0] != "/var/lib/hidden/dump" {
		t.Fatalf("the wipe should take the Tenant's path and can know of no other; it left %q", left)
	}

	l.refused(l.feed(cluster).tryMuster("plan", "-f", "-", "-n", "bank"), 1)
	l.refused(l.feed(cluster).tryMuster("apply", "-f", "-", "-n", "bank", "--wait"), 1, "1 not cleared of another tenant", "`muster host clear h1`")
	l.muster("delete", "cluster", "web", "-n", "bank")
	l.feed(cluster).muster("plan", "-f", "-", "-n", "shop")

	if cleared := l.muster("host", "clear", "--from", "shop"); strings.TrimSpace(cleared) != "host/h1 cleared" {
		t.Errorf("clearing says %q", cleared)
	}
	l.feed(cluster).muster("plan", "-f", "-", "-n", "bank")
}

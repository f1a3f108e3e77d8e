package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testenv"
)

func TestHelmWaitsForARolloutAndFailsOnABlockedOne(t *testing.T) {
	l, helm := simulatedLab(t, 4), testenv.Tool(t, helmPath)
	upgrade := func(flags ...string) result {
		return l.try(helm, append([]string{"upgrade", "fleet", "../examples/fleet-chart", "--install", "--wait", "--timeout", "4m"}, flags...)...)
	}
	l.must(upgrade())
	l.says(l.muster("get", "clusters", "-o", "jsonpath={.items[*].status.groups[1].ready}"), "1 1")
	l.must(upgrade("--set", "workers=0"))
	l.says(l.muster("get", "template", "standard", "-o", "jsonpath={.status.revision} {.status.updated} {.status.stableRevision}"), "2 2 2")

	// A timeout would say "context deadline exceeded".
	blocked := upgrade("--set", "workers=9")
	l.refused(blocked, 1, "ClusterTemplate", "halted at cluster default/canary")
	wantNone(t, blocked.stderr, "deadline")
	l.must(l.try(helm, "rollback", "fleet", "--wait", "--timeout", "4m"))
	l.says(l.muster("get", "clusters", "-o", `jsonpath={.items[*].status.conditions[?(@.type=="RolledOut")].status}`), "True True")
}

func TestAWorkingDay(t *testing.T) {
	l := simulatedLab(t, 6)
	l.muster("apply", "-f", "../examples/template.yaml", "--wait")
	l.muster("diff", "-f", "../examples/template.yaml")

	secret := func(value string) string {
		return "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {password: " + value + "}}"
	}
	l.apply(secret("hunter2"))
	changed := l.feed(secret("hunter3")).tryMuster("diff", "-f", "-")
	l.refused(changed, 1)
	l.says(changed.stdout, "(before)", "(after)")
	wantNone(t, changed.stdout, "hunter", "aHVudGVy")
	l.refused(l.feed(secret("a, password: b")).tryMuster("diff", "-f", "-"), 2, "password")
	changed = l.feed("{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: canary}, spec: {template: standard, workers: [{name: general, count: 0}]}}").tryMuster("diff", "-f", "-")
	l.says(changed.stdout, "effectiveSpec", "-    - count: 1")

	l.muster("label", "cluster", "shop", "team=web")
	l.says(l.muster("pause", "-l", "team=web", "--dry-run"), "shop paused (dry run)")
	l.refused(l.tryMuster("pause", "-l", ""), 2, "must not be empty")
	l.refused(l.tryMuster("reboot", "shop", "-A"), 2, "not both")
	l.refused(l.tryMuster("upgrade", "-l", "team=none"), 1, "no cluster matches")
	l.says(l.muster("upgrade", "-A"), "canary -n default unchanged")
	l.muster("reboot", "-A", "--wait")
	l.muster("pause", "-l", "stage=canary")
	l.says(l.muster("get", "clusters", "-o", "jsonpath={range .items[*]}{.metadata.name}={.spec.paused} {end}")+" ", "canary=true shop= ")
	l.muster("resume", "-A")

	l.with("KUBE_EDITOR=sed -i s/max:.2/max:\\ 3/").muster("edit", "cluster", "shop")
	l.says(l.muster("get", "cluster", "shop", "-o", "jsonpath={.status.effectiveSpec.workers[0].autoscale.max}"), "3")
	// The second time, the editor copies what it is shown.
	shown := l.save("")
	editor := l.save("grep -q locks $1 && cp $1 " + shown + " || sed -i 's/^  template: standard$/&\\n  controlPlane: {count: 3}/' $1")
	l.refused(l.with("KUBE_EDITOR=sh "+editor, "TMPDIR="+t.TempDir()).tryMuster("edit", "cluster", "shop"), 1, "no valid changes")
	l.says(string(must(os.ReadFile(shown))), "template standard locks spec.controlPlane.count")
	l.muster("scale", "cluster", "canary", "--replicas", "0", "--wait")
	l.refused(l.tryMuster("scale", "cluster", "shop", "--replicas", "2"), 1, "scales by its pods")

	unused := strings.Fields(l.muster("get", "hosts", "-o", `go-template={{range .items}}{{if not (or .status.claim .status.lastServed)}}{{.metadata.name}} {{end}}{{end}}`))
	l.muster("host", "cordon", unused[0])
	eventually(t, "the capacity adds up", func() error {
		var counted struct {
			Total struct{ Free, Reserved, Held, Unavailable int }
		}
		l.ok(json.Unmarshal([]byte(l.muster("capacity", "-o", "json")), &counted))
		return same(fmt.Sprint(counted.Total), "{1 1 3 1}")
	})
	l.says(l.muster("capacity"), "RACK", "r3", "default  3")

	l.muster("apply", "-f", "../examples/app.yaml")
	l.kubectl("scale", "app", "greeter", "--replicas", "4")
	l.says(l.kubectl("get", "app", "greeter", "-o", "jsonpath={.spec.replicas}")+l.kubectl("get", "crds", "-o", "name")+l.kubectl("get", "--raw", "/livez"), "4ok")
	l.apply("{apiVersion: muster.dev/v1, kind: Tenant, metadata: {name: bank}}")
	bank := l.with("KUBECONFIG=" + l.save(l.muster("token", "create", "--role", "tenant", "-n", "bank", "-o", "kubeconfig")))
	l.says(bank.kubectl("auth", "whoami"), "tenant", "[bank]")
	l.says(bank.kubectl("auth", "can-i", "delete", "clusters")+bank.kubectl("auth", "can-i", "--list"), "yes", "clusters.muster.dev")
	l.says(bank.tryKubectl("auth", "can-i", "create", "clustertemplates").stdout, "no - that is only for administrators")
}

package e2e

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/muster/muster/internal/pki"
)

func TestASitesCredentialsAreReplacedUnderARunningCluster(whole *testing.T) {
	t := newStory(whole)
	l := realLab(t, 2, "--managers", "3", "--heartbeat", "1s")
	l.apply(planesOnly("demo", 1), "--wait")
	plane, off := l.muster("get", "hosts", "-l", "muster.dev/cluster=demo", "-o", "jsonpath={.items[0].metadata.name}"), "h2"
	if plane == off {
		off = "h1"
	}
	l.muster("lab", "kill", off)
	const programs = "pidof etcd kube-apiserver kube-controller-manager kube-scheduler kubelet containerd"
	running := l.on(plane, programs)
	saveAs := func(content string) shell {
		path := l.save(content)
		return l.with("MUSTER_CONFIG=" + path)
	}
	copyKubeconfig := func() shell { return saveAs(l.kubectl("config", "view", "--raw")) }
	tokenHolder := saveAs(l.muster("token", "create", "--role", "admin", "-o", "kubeconfig"))
	wantManagersFilesToWork := func() {
		t.Helper()
		for _, manager := range []string{"m1", "m2", "m3"} {
			eventually(t, "the kubeconfig of "+manager+" works", func() error {
				return l.tryMuster("check", "--config", l.disk(manager, "var/lib/muster/server/admin.kubeconfig")).err()
			})
		}
		eventually(t, "the lab's kubeconfig works", func() error { return l.tryMuster("check").err() })
	}
	admin := copyKubeconfig()

	t.step("an administrator's kubeconfig has leaked", func() {
		stolen := copyKubeconfig()
		rotated := admin.tryMuster("rotate", "admin")
		l.says(l.must(rotated)+rotated.stderr, "revoked", "has a new key and certificate", "(admin)")
		admin.muster("check")
		wantManagersFilesToWork()
		l.refused(stolen.tryMuster("rotate", "admin"), 1, "copy admin.kubeconfig")
	})

	t.step("a host's key has leaked", func() {
		l.muster("host", "revoke", plane)
		l.awaitOutput("False", "get", "host", plane, "-o", `jsonpath={.status.conditions[?(@.type=="Connected")].status}`)
		l.on(plane, "MUSTER_TOKEN="+l.muster("token", "create", "--host", plane)+" muster agent join; systemctl restart muster-agent")
		eventually(t, "the agent is back", func() error { return l.tryMuster("host", "logs", plane, "etcd").err() })
	})

	t.step("the CA has leaked", func() {
		stale := copyKubeconfig()
		l.says(admin.muster("rotate", "site-ca", "--timeout", "3m"), "still admitted", "--finish")
		l.refused(stale.tryMuster("rotate", "site-ca", "--finish"), 1, "copy admin.kubeconfig")
		l.says(admin.muster("rotate", "site-ca", "--finish", "--timeout", "3m"), "No other CA")
		wantManagersFilesToWork()
		l.refused(stale.tryMuster("check"), 1, "present CA")
		l.muster("lab", "start", off)
		for _, host := range []string{plane, off} {
			eventually(t, host+" answers", func() error {
				// A check may fail in a lab. Any result shows that the agent is connected.
				if r := tokenHolder.tryMuster("host", "check", host); !strings.Contains(r.stdout, "clock-drift") {
					return errors.New(r.String())
				}
				return nil
			})
			var identity struct{ Authority string }
			l.ok(json.Unmarshal([]byte(l.on(host, "cat /var/lib/muster/agent/identity.json")), &identity))
			if trusted := pki.ParseBundle(identity.Authority); len(trusted) != 1 {
				t.Errorf("%s trusts %d CAs", host, len(trusted))
			} else {
				l.says(admin.muster("rotate", "site-ca", "--status"), pki.Fingerprint(trusted[0]))
			}
		}
		l.ok(same(l.on(plane, programs), running))
		l.tenant("demo").kubectl("get", "nodes")
	})
}

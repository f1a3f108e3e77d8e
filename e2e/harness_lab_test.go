package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/testenv"
)

// lab is a running lab. Its shell points muster, `muster lab` and kubectl at it.
type lab struct {
	shell
	dir    string
	client *client.Client
}

// realLab starts namespace hosts, with further flags of `lab up`. The lab goes when the test ends.
func realLab(t testing.TB, hosts int, flags ...string) *lab {
	t.Helper()
	needRealLab(t)
	return newLab(t).up(hosts, flags...)
}

// simulatedLab is realLab for simulated hosts, and needs no root.
func simulatedLab(t testing.TB, hosts int, flags ...string) *lab {
	t.Helper()
	return newLab(t).up(hosts, append(flags, "--simulate")...)
}

func needRealLab(t testing.TB) {
	t.Helper()
	testenv.NeedRoot(t)
	testenv.Need(t, "containerd", "runc", "nft", "busybox", "/usr/lib/cni/bridge", filepath.Join(releaseDir, "kubelet"), filepath.Join(releaseDir, "etcd"))
}

// newLab prepares a lab that is not yet up.
func newLab(t testing.TB) *lab {
	dir := filepath.Join(t.TempDir(), "lab")
	kubeconfig := filepath.Join(dir, "admin.kubeconfig")
	l := &lab{shell: newShell(t).with("MUSTER_LAB="+dir, "MUSTER_CONFIG="+kubeconfig, "KUBECONFIG="+kubeconfig), dir: dir}
	if os.Getenv("MUSTER_SOAK") != "true" {
		l.shell = l.with("MUSTER_RELEASE=" + withoutAddOns(t))
	}
	t.Cleanup(func() {
		if testenv.NoFaultsIn(t, filepath.Join(dir, "data")); t.Failed() {
			l.dump()
		}
		l.muster("lab", "down")
	})
	return l
}

// withoutAddOns returns the lab's Release less its add-ons, whose pods would cost every test time. `make soak` has them in every lab.
func withoutAddOns(t testing.TB) string {
	dir := t.TempDir()
	entries, _ := os.ReadDir(releaseDir)
	for _, entry := range entries {
		if entry.Name() == "add-ons" {
			continue
		}
		if err := os.Symlink(filepath.Join(releaseDir, entry.Name()), filepath.Join(dir, entry.Name())); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func (l *lab) up(hosts int, flags ...string) *lab {
	l.t.Helper()
	l.muster(append([]string{"lab", "up", "--hosts", fmt.Sprint(hosts)}, flags...)...)
	var err error
	if l.client, err = client.FromKubeconfig(filepath.Join(l.dir, "admin.kubeconfig")); err != nil {
		l.t.Fatal(err)
	}
	return l
}

// disk returns where a path of a machine is on this one.
func (l *lab) disk(machine, path string) string {
	return filepath.Join(l.dir, "data", "machines", machine, path)
}

// tryOn runs a shell script on a machine.
func (l *lab) tryOn(machine, script string) result {
	return l.tryMuster("lab", "exec", machine, "--", "sh", "-ec", script)
}

func (l *lab) on(machine, script string) string {
	l.t.Helper()
	return l.must(l.tryOn(machine, script))
}

// apply is `muster apply` of a manifest.
func (l *lab) apply(manifest string, flags ...string) string {
	l.t.Helper()
	return l.feed(manifest).muster(append([]string{"apply", "-f", "-"}, flags...)...)
}

// tenant returns a shell whose kubectl is the administrator of a cluster.
func (l *lab) tenant(cluster string, flags ...string) shell {
	l.t.Helper()
	path := l.save(l.muster(append([]string{"kubeconfig", cluster}, flags...)...))
	return l.with("KUBECONFIG=" + path)
}

func (l *lab) host(name string) *api.Host {
	l.t.Helper()
	host, err := l.client.Hosts().Get(l.t.Context(), name, metav1.GetOptions{})
	l.ok(err)
	return host
}

// dump logs what the manager knows, and the end of every log in the lab.
func (l *lab) dump() {
	l.t.Log(l.tryMuster("get", "hosts,clusters,events", "--all-namespaces", "-o", "wide", "--request-timeout", "5s"))
	data := filepath.Join(l.dir, "data")
	_ = filepath.WalkDir(data, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || filepath.Ext(path) != ".log" {
			return nil
		}
		if content, _ := os.ReadFile(path); len(content) > 0 {
			lines := strings.Split(strings.TrimSpace(string(content)), "\n")
			l.t.Logf("%s ends:\n%s", strings.TrimPrefix(path, data), strings.Join(lines[max(0, len(lines)-15):], "\n"))
		}
		return nil
	})
}

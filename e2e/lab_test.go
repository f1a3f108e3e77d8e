package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api"
	labs "github.com/muster/muster/internal/lab"
	"github.com/muster/muster/internal/lab/process"
)

// traces returns a check that nothing is left of what the lab has made so far.
func (l *lab) traces() func() {
	record, err := labs.Open(l.dir)
	l.ok(err)
	var processes []process.Process
	for _, name := range []string{"daemon", "m1", "h1"} {
		if found, running := process.Find(filepath.Join(l.dir, "data", "run", name)); running {
			processes = append(processes, found)
		}
	}
	return func() {
		l.t.Helper()
		for _, found := range processes {
			if found.Running() {
				l.t.Errorf("process %d is left", found.PID)
			}
		}
		for _, dir := range record.Cgroup {
			if _, err := os.Stat(dir); err == nil {
				l.t.Errorf("cgroup %s is left", dir)
			}
		}
		if left := l.must(l.try("sh", "-c", "ip -o link; ip route; cat /proc/mounts")); strings.Contains(left, record.Uplink()) || strings.Contains(left, l.dir) {
			l.t.Errorf("links, routes or mounts are left:\n%s", left)
		}
	}
}

func (l *lab) awaitConnected(name string, want bool) {
	l.t.Helper()
	eventually(l.t, fmt.Sprintf("%s has Connected=%t", name, want), func() error {
		if conditions := l.host(name).Status.Conditions; meta.IsStatusConditionTrue(conditions, api.HostConnected) != want {
			return fmt.Errorf("%v", conditions)
		}
		return nil
	})
}

func TestLabDownLeavesOnlyTheUsersFiles(t *testing.T) {
	lab := realLab(t, 1, "--subnet", "10.90.0.0/24")
	lab.refused(lab.tryMuster("lab", "up"), 1, "already holds a lab")
	second := filepath.Join(t.TempDir(), "second")
	lab.refused(lab.tryMuster("lab", "up", "--dir", second, "--subnet", "10.90.0.0/16"), 1, "overlaps", "10.90.0.0/24")
	if _, err := os.Stat(second); err == nil {
		t.Error("the refused lab left its directory")
	}
	if status := lab.tryOn("h1", "exit 7").status; status != 7 {
		t.Errorf("lab exec ended with %d, not the command's 7", status)
	}

	lab.must(lab.try("touch", filepath.Join(lab.dir, "notes")))
	lab.muster("lab", "pause", "h1")
	gone := lab.traces()
	lab.muster("lab", "down")
	gone()
	if left := lab.must(lab.try("ls", "-A", lab.dir)); left != "notes" {
		t.Errorf("the directory holds %q, want only notes", left)
	}
}

func TestLabDownCleansUpAfterACrash(t *testing.T) {
	needRealLab(t)
	lab := newLab(t)
	up := lab.command(t.Context(), musterPath, "lab", "up", "--hosts", "2")
	if err := up.Start(); err != nil {
		t.Fatal(err)
	}
	eventually(t, "h1 is booting", func() error { _, err := os.Stat(filepath.Join(lab.dir, "data/run/h1")); return err })
	_, _ = up.Process.Kill(), up.Wait()
	gone := lab.traces()
	daemon, _ := process.Find(filepath.Join(lab.dir, "data/run/daemon"))
	if err := daemon.Signal(syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	lab.muster("lab", "down")
	gone()
	if _, err := os.Stat(lab.dir); err == nil {
		t.Error("the directory is left")
	}
}

func TestLabRefusesAllWrongFlagsAtOnce(t *testing.T) {
	lab := newLab(t)
	lab.refused(lab.tryMuster("lab", "up", "--hosts", "0", "--racks", "0", "--simulate", "--nat"), 2, "--hosts is 0", "--racks is 0", "--nat")
}

func TestSimulatedLabBreaksAndMendsMachines(t *testing.T) {
	lab := simulatedLab(t, 4, "--racks", "3", "--heartbeat", "300ms")
	if rack := lab.host("h4").Labels["rack"]; rack != "r1" {
		t.Errorf("h4 is in rack %q, want r1", rack)
	}
	for _, fault := range [][3]string{{"h1", "kill", "start"}, {"h1", "pause", "resume"}, {"h1", "cut", "heal"}, {"m1", "cut", "heal"}} {
		lab.muster("lab", fault[1], fault[0])
		lab.awaitConnected("h1", false)
		lab.muster("lab", fault[2], fault[0])
		lab.awaitConnected("h1", true)
	}
	lab.muster("lab", "kill", "m1")
	lab.refused(lab.tryMuster("get", "hosts"), 1)
	lab.muster("lab", "start", "m1")
	eventually(t, "the manager is back", func() error { return lab.tryMuster("get", "host", "h1").err() })
	lab.refused(lab.tryMuster("lab", "kill", "h5"), 1, `no machine "h5"`)
	gone := lab.traces()
	lab.muster("lab", "down")
	gone()
}

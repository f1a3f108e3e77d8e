package supervisor

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/internal/testenv"
)

// newShell returns a way to make supervisors, as successive agents would, of a shell that is called "server".
func newShell(t *testing.T) func() *Supervisor {
	dir := t.TempDir()
	shell, err := exec.LookPath("bash")
	if err == nil {
		err = os.Symlink(shell, filepath.Join(dir, "server"))
	}
	if err != nil {
		t.Fatal(err)
	}
	fresh := func() *Supervisor { return New(dir, filepath.Join(dir, "logs"), nil) }
	t.Cleanup(func() {
		if running := find(filepath.Join(dir, "server")); running != nil {
			_ = running.handle.Kill()
		}
	})
	return fresh
}

func script(text, version string) Program {
	return Program{Name: "server", Args: []string{"-c", text}, Version: version}
}

func logOf(s *Supervisor) string {
	text, _ := s.Logs("server", 100)
	return text
}

func TestProgramIsAdoptedAndOutdatedOnlyByAnotherVersion(t *testing.T) {
	t.Setenv("MUSTER_TOKEN", "secret")
	const serve = `echo "started$MUSTER_TOKEN"; while :; do sleep 0.05; done`
	fresh := newShell(t)
	first := fresh()
	first.Ensure(t.Context(), script(serve, "1"))
	testenv.Until(t, "it has started, without the agent's environment", func() bool { return logOf(first) == "started\n" })
	pid := first.slots["server"].process.handle.Pid

	second := fresh()
	if state := second.Ensure(t.Context(), script(serve, "1")); !state.Running || second.slots["server"].process.handle.Pid != pid {
		t.Fatalf("process %d was not adopted: %+v", pid, state)
	}
	asGood := script(serve, "2")
	asGood.SameAs = "1"
	if second.IsOutdated(script(serve, "1")) || second.IsOutdated(asGood) || !second.IsOutdated(script(serve, "2")) {
		t.Error("the adopted process does not count as Version 1")
	}
	if err := second.Stop(t.Context(), "server"); err != nil {
		t.Fatal(err)
	}
	second.Ensure(t.Context(), script(serve, "2"))
	testenv.Until(t, "it has restarted", func() bool { return logOf(second) == "started\nstarted\n" && !first.Check("server").Running })

	third := fresh()
	if err := third.Kill(t.Context(), "server"); err != nil || fresh().Check("server").Running {
		t.Errorf("a program outlived Kill: %v", err)
	}
}

func TestProgramThatKeepsExitingIsCountedAndHeldBack(t *testing.T) {
	s := newShell(t)()
	var state State
	testenv.Until(t, "it has exited three times", func() bool {
		state = s.Ensure(t.Context(), script("echo one; echo two; exit 7", "1"))
		return state.Exits == 3
	})
	if state.LastExit != "exit status 7" || time.Until(s.slots["server"].notBefore) > maxBackoff {
		t.Errorf("the state is %+v", state)
	}
	if tail, err := s.Logs("server", 3); err != nil || tail != "two\none\ntwo\n" {
		t.Errorf("the last three lines are %q, %v", tail, err)
	}
	if _, err := s.Logs("../server", 3); err == nil || !strings.Contains(err.Error(), "choose from server") {
		t.Errorf("a path as a program's name gave %v", err)
	}
}

func TestLogIsBoundedAndKeepsItsEnd(t *testing.T) {
	s := newShell(t)()
	log, err := s.logs.open("server")
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	_, _ = log.WriteString(strings.Repeat("filler line\n", rotateAbove/10) + "before\n")
	s.logs.rotate("server")
	_, _ = log.WriteString("after\n")
	info, _ := log.Stat()
	if tail, _ := s.Logs("server", 2); tail != "before\nafter\n" || info.Size() != 6 {
		t.Errorf("the log has %d bytes and ends with %q", info.Size(), tail)
	}
}

func TestOneProgramMayBeKeptAndStoppedAtOnce(t *testing.T) {
	s := newShell(t)()
	program := script("while :; do sleep 0.01; done", "1")
	stopped, stop := context.WithCancel(t.Context())
	var keepers sync.WaitGroup
	for range 2 {
		keepers.Go(func() {
			for stopped.Err() == nil {
				s.Ensure(stopped, program)
			}
		})
	}
	for range 20 {
		testenv.Until(t, "it runs", func() bool { return s.Check("server").Running })
		if err := s.Kill(t.Context(), "server"); err != nil {
			t.Error(err)
		}
	}
	stop()
	if err := s.Stop(t.Context(), "server"); err != nil {
		t.Error(err)
	}
	if keepers.Wait(); find(filepath.Join(s.binDir, "server")) != nil {
		t.Error("a process is left that the supervisor has lost track of")
	}
}

package e2e

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/internal/manager/kv/kvtest"
)

// serve starts `muster server` on a new directory, and returns its log.
func (s shell) serve(dir string, flags ...string) (*exec.Cmd, *bufio.Scanner) {
	s.t.Helper()
	server := s.command(s.t.Context(), musterPath, append([]string{"server", "--data-dir", dir, "--listen", "127.0.0.1:0"}, flags...)...)
	log, err := server.StderrPipe()
	if err == nil {
		err = server.Start()
	}
	s.ok(err)
	s.t.Cleanup(func() { _ = server.Wait() })
	return server, bufio.NewScanner(log)
}

func TestTheEmbeddedStoreGrowsAndShrinks(t *testing.T) {
	m := startBareManager(t)
	join := []string{"--join", "https://" + m.address}
	m.refused(m.tryMuster(append([]string{"server", "--data-dir", t.TempDir(), "--listen", "127.0.0.1:0"}, join...)...), 2, "muster member token")
	joiner := m.with("MUSTER_TOKEN=" + m.muster("member", "token"))
	awaitVotes := func(voters, others int) {
		t.Helper()
		eventually(t, fmt.Sprint(voters, " members vote"), func() error {
			list := strings.Join(strings.Fields(m.tryMuster("member", "list").stdout), " ")
			if strings.Count(list, "true true") != voters || strings.Count(list, "false true") != others {
				return fmt.Errorf("the members are %s", list)
			}
			return nil
		})
	}
	joiner.serve(t.TempDir(), append(join, "--name", "second")...)
	awaitVotes(1, 1)
	third, log := joiner.serve(t.TempDir(), append(join, "--name", "third")...)
	awaitVotes(3, 0)

	m.refused(m.tryMuster("member", "remove", "fourth"), 1, "second, third")
	m.refused(m.tryMuster("member", "remove", "third"), 0, "the store needs both")
	readUntil(t, log, "removed from the site")
	if _ = third.Wait(); third.ProcessState.ExitCode() != 1 {
		t.Errorf("the removed manager ended with %s", third.ProcessState)
	}
	m.muster("member", "remove", "second")
	awaitVotes(1, 0)
	m.feed(hostInRack("h1", "r1")).muster("apply", "-f", "-")
}

func TestManagersWaitForAnExternalStoreAndNeedItsKey(t *testing.T) {
	store, first := kvtest.New(t, kvtest.OldEtcd, kvtest.Loopback(1)), t.TempDir()
	s := newShell(t).with("MUSTER_STORE="+store.Remote("site").String(), "MUSTER_CONFIG="+filepath.Join(first, "admin.kubeconfig"))
	_, log := s.serve(first, "--name", "m1")
	readUntil(t, log, "the store is not up yet")
	store.Start()
	readUntil(t, log, "serving")

	second := []string{"server", "--data-dir", t.TempDir(), "--listen", "127.0.0.1:0", "--name", "m2"}
	wrong := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(wrong, []byte(strings.Repeat("A", 43)+"=\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	s.refused(s.tryMuster(append(second, "--store", "zookeeper://127.0.0.1/site")...), 2, "no kind of store")
	s.refused(s.tryMuster(second...), 1, "already has an encryption key")
	s.refused(s.tryMuster(append(second, "--encryption-key-file", wrong)...), 1, "not the one that this store was written with")
	_, log = s.serve(t.TempDir(), "--name", "m2", "--encryption-key-file", filepath.Join(first, "encryption.key"))
	readUntil(t, log, "serving")
	s.says(s.muster("get", "members"), "m1", "m2")
	s.refused(s.tryMuster("member", "remove", "m2"), 1, "not embedded")
}

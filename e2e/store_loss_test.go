package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/manager/kv/kvtest"
)

// storeManager is a manager without hosts, whose shell talks to it.
type storeManager struct {
	shell
	name, dir, address string
	process            *exec.Cmd
}

func newStoreManager(t testing.TB, name string) *storeManager {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	m := &storeManager{name: name, dir: filepath.Join(t.TempDir(), name), address: listener.Addr().String()}
	m.shell = newShell(t).with("MUSTER_CONFIG=" + m.path("admin.kubeconfig"))
	return m
}

func (m *storeManager) path(name string) string { return filepath.Join(m.dir, name) }

func (m *storeManager) server(flags ...string) []string {
	return append([]string{"server", "--data-dir", m.dir, "--listen", m.address, "--name", m.name}, flags...)
}

func (m *storeManager) launch(flags ...string) {
	process := m.command(m.t.Context(), musterPath, m.server(flags...)...)
	process.Stderr = m.t.Output()
	m.ok(process.Start())
	m.process = process
	m.t.Cleanup(func() { _ = process.Wait() })
}

func (m *storeManager) start(flags ...string) {
	m.launch(flags...)
	eventually(m.t, m.name+" answers", func() error { return m.tryMuster("check").err() })
}

func (m *storeManager) join(through *storeManager) {
	m.start("--join", "https://"+through.address, "--token", through.muster("member", "token"))
}

func (m *storeManager) end(signal syscall.Signal) {
	m.ok(m.process.Process.Signal(signal))
	_ = m.process.Wait()
}

func (m *storeManager) alter(pattern string, change func([]byte) []byte) {
	paths, _ := filepath.Glob(m.path(pattern))
	content, err := os.ReadFile(paths[0])
	m.ok(errors.Join(err, os.WriteFile(paths[0], change(content), 0o600)))
}

// follow runs the commands in one line of a refusal's advice, as they stand.
func (m *storeManager) follow(refusal result, line string) {
	m.t.Helper()
	_, advice, _ := strings.Cut(refusal.stderr, line)
	advice, _, _ = strings.Cut(advice, "\n")
	commands := regexp.MustCompile("`((?:mv|muster backup|muster restore) [^`]+)`").FindAllStringSubmatch(advice, -1)
	if len(commands) == 0 {
		m.t.Fatalf("no command follows %q in %s", line, refusal)
	}
	for _, command := range commands {
		m.must(m.with("PATH="+filepath.Dir(musterPath)+":"+os.Getenv("PATH")).try("sh", "-c", "cd "+filepath.Dir(m.dir)+" && "+command[1]))
	}
}

func (m *storeManager) awaitVoters(count int) {
	eventually(m.t, fmt.Sprint(count, " members vote"), func() error {
		if list := strings.Join(strings.Fields(m.tryMuster("member", "list").stdout), " "); strings.Count(list, "true true") != count {
			return fmt.Errorf("the members are %s", list)
		}
		return nil
	})
}

const (
	storeDatabase = "etcd/member/snap/db"
	storeLog      = "etcd/member/wal/*.wal"
)

// flipABit turns the rack r1 into r3.
func flipABit(content []byte) []byte {
	return bytes.ReplaceAll(content, []byte(`"rack":"r1"`), []byte(`"rack":"r3"`))
}

func TestALoneManagerNamesADamagedStoreAndTheWayBack(whole *testing.T) {
	t := newStory(whole)
	m := newStoreManager(t, "m1")
	m.start()
	m.feed(hostInRack("h1", "r1")).muster("apply", "-f", "-")
	m.end(syscall.SIGTERM)

	t.step("a cut log", func() {
		// Only the log is cut, so the database's records are rescued, h1 among them.
		m.alter(storeLog, func(log []byte) []byte { return log[:200] })
		refusal := m.tryMuster(m.server()...)
		m.refused(refusal, 1, "the store is damaged", "its log")
		m.follow(refusal, "Otherwise:")
		m.start()
		m.says(m.muster("get", "hosts", "--show-labels"), "rack=r1")
		// A manager without a backup takes one as soon as the site resumes.
		m.ok(os.RemoveAll(m.path("backups")))
		m.muster("restore", "resume")
		eventually(t, "the manager has backed the restored site up", func() error {
			kept, _ := filepath.Glob(m.path("backups/*"))
			for _, file := range kept {
				if strings.Contains(m.tryMuster("backup", "verify", file).stdout, "hosts 1") {
					return nil
				}
			}
			return fmt.Errorf("it has %v", kept)
		})
	})

	t.step("an altered and a cut database", func() {
		for says, damage := range map[string]func([]byte) []byte{
			`record "hosts/h1" does not match its checksum`: flipABit,
			"is cut short": func(database []byte) []byte { return database[:3*4096] },
		} {
			m.end(syscall.SIGTERM)
			m.ok(os.RemoveAll(m.path("etcd.damaged")))
			m.alter(storeDatabase, damage)
			refusal := m.tryMuster(m.server()...)
			m.refused(refusal, 1, "the store is damaged", says, m.path("backups"))
			m.follow(refusal, "Otherwise:")
			m.start()
			m.says(m.muster("get", "hosts", "--show-labels"), "rack=r1")
		}
	})
}

func TestAMemberOfThreeIsDamagedAndThenSurvivesTheOthers(whole *testing.T) {
	t := newStory(whole)
	m1, m2, m3 := newStoreManager(t, "m1"), newStoreManager(t, "m2"), newStoreManager(t, "m3")
	m1.start()
	m2.join(m1)
	m3.join(m1)
	m1.awaitVoters(3)
	m3.feed(hostInRack("h1", "r1")).muster("apply", "-f", "-")

	t.step("a damaged member joins again", func() {
		m3.end(syscall.SIGTERM)
		m3.alter(storeDatabase, flipABit)
		refusal := m3.tryMuster(m3.server()...)
		m3.refused(refusal, 1, "the store is damaged", "hosts/h1", "--join")
		m3.follow(refusal, "If other managers have a majority:")
		m3.join(m1)
		m1.awaitVoters(3)
		m3.says(m3.muster("get", "hosts", "--show-labels"), "rack=r1")
	})

	t.step("the site is restored from the survivor's disk", func() {
		saved := filepath.Join(t.TempDir(), "survivor.backup")
		m3.refused(m3.tryMuster("backup", saved, "--data-dir", m3.dir), 1, "is running")
		m3.feed(hostInRack("newest", "r2")).muster("apply", "-f", "-")
		for _, m := range []*storeManager{m3, m1, m2} {
			m.end(syscall.SIGKILL)
		}
		m3.muster("backup", saved, "--data-dir", m3.dir)
		m3.ok(os.Rename(m3.path("etcd"), m3.path("etcd.before")))
		m3.muster("restore", saved, "--data-dir", m3.dir)
		m3.start()
		m3.says(m3.muster("get", "hosts"), "h1", "newest")
		m3.says(m3.muster("restore", "review"), "frozen")
		m3.muster("restore", "resume")
		m3.awaitVoters(1)
	})
}

func TestAManagerThatHasServedASiteFoundsNoOther(t *testing.T) {
	m := newStoreManager(t, "m1")
	// A key of the user's own is no trace of a site.
	m.ok(errors.Join(os.MkdirAll(m.dir, 0o700), os.WriteFile(m.path("encryption.key"), []byte(strings.Repeat("A", 43)+"=\n"), 0o600)))
	m.start()
	m.feed(hostInRack("h1", "r1")).muster("apply", "-f", "-")
	saved := filepath.Join(t.TempDir(), "site.backup")
	m.muster("backup", saved)
	m.end(syscall.SIGTERM)

	before := filepath.Join(t.TempDir(), "etcd")
	m.ok(os.Rename(m.path("etcd"), before))
	m.refused(m.tryMuster("restore", saved+"-mistyped", "--data-dir", m.dir), 1)
	m.refused(m.tryMuster(m.server()...), 1, "founds no new one", "muster restore")
	// An earlier Muster left no marker and no backups.
	m.ok(errors.Join(os.Remove(m.path("site")), os.RemoveAll(m.path("backups"))))
	m.refused(m.tryMuster(m.server()...), 1, "founds no new one", "admin.kubeconfig")

	for _, kind := range []string{kvtest.OldEtcd, kvtest.Consul} {
		external := kvtest.New(t, kind, kvtest.Loopback(1))
		external.Start()
		store := []string{"--store", external.Remote("site").String()}
		m.refused(m.tryMuster(m.server(store...)...), 1, "founds no new one", "check --store")
		// The refusal has left the store empty.
		m.muster(append([]string{"restore", saved, "--data-dir", m.dir}, store...)...)
	}
	m.muster("restore", saved, "--data-dir", m.dir)
	m.start()
	m.says(m.muster("get", "hosts"), "h1")
}

func TestAManagerHoldsTheFormatUntilItIsToldOtherwise(t *testing.T) {
	m := newStoreManager(t, "m1")
	says := func(text string) {
		t.Helper()
		eventually(t, "the members show "+text, func() error {
			if shown := strings.Join(strings.Fields(m.tryMuster("get", "members").stdout), " "); !strings.Contains(shown, text) {
				return errors.New(shown)
			}
			return nil
		})
	}
	m.start("--max-format", "1")
	says(" 1 format 1 ")
	m.end(syscall.SIGTERM)
	m.start()
	says(" 2 format 2 ")
	m.end(syscall.SIGTERM)

	m.ok(os.RemoveAll(m.path("etcd")))
	m.muster("restore", m.path("format-1.backup"), "--data-dir", m.dir)
	m.start("--max-format", "1")
	says(" 1 format 1 ")
}

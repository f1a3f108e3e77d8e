package e2e

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/kv/kvtest"
)

func (m *storeManager) keys() keyring.Ring {
	keys, err := keyring.Read(m.path("encryption.key"))
	m.ok(err)
	return keys
}

func TestTheEncryptionKeyIsReplacedOnEveryKindOfStore(t *testing.T) {
	for name, program := range map[string]string{"embedded": "", "etcd": kvtest.OldEtcd, "consul": kvtest.Consul} {
		t.Run(name, func(whole *testing.T) {
			t := newStory(whole)
			m1, m2, m3 := newStoreManager(t, "m1"), newStoreManager(t, "m2"), newStoreManager(t, "m3")
			forM3 := "muster member remove m3"
			if program != "" {
				store := "MUSTER_STORE=" + kvtest.New(t, program, kvtest.Loopback(1)).Start().Remote("site").String()
				m1.shell, m2.shell, m3.shell, forM3 = m1.with(store), m2.with(store), m3.with(store), "--without m3"
			}
			m1.start()
			m2.join(m1)
			m3.join(m1)
			if program == "" {
				m1.awaitVoters(3)
			}
			m1.feed("{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: hunter2}}").muster("apply", "-f", "-")
			dir := t.TempDir()
			oldKey, before, after := filepath.Join(dir, "old.key"), filepath.Join(dir, "before.backup"), filepath.Join(dir, "after.backup")
			m1.ok(m1.keys().Write(oldKey))
			m1.muster("backup", before)

			t.step("the replacement waits for a stopped manager", func() {
				m3.end(syscall.SIGTERM)
				m2.muster("rotate", "encryption-key", "--wait=false")
				eventually(t, "the replacement waits for m3", func() error {
					if status := m1.tryMuster("rotate", "encryption-key", "--status"); !strings.Contains(status.stdout, forM3) {
						return errors.New(status.String())
					}
					return nil
				})
			})
			var keys keyring.Ring
			t.step("every manager gets the new key", func() {
				m3.launch()
				done := m1.tryMuster("rotate", "encryption-key", "--timeout", "90s")
				t.Log(done)
				keys = m1.keys()
				m1.refused(done, 0, "Renew the copy", keys.ID())
				if len(keys.IDs()) != 2 || !bytes.Equal(m2.keys(), keys) || !bytes.Equal(m3.keys(), keys) {
					t.Fatalf("the key files have %v, %v and %v", keys.IDs(), m2.keys().IDs(), m3.keys().IDs())
				}
			})
			t.step("the old key opens nothing new, and the key file opens both backups", func() {
				m2.muster("backup", after)
				m1.refused(m1.tryMuster("backup", "verify", after, "--encryption-key-file", oldKey), 1, "it needs the encryption key")
				for _, file := range []string{before, after} {
					m1.muster("backup", "verify", file, "--encryption-key-file", m3.path("encryption.key"))
				}
				if program == "" {
					m1.wantNoRecordOf(before)
				}
			})

			t.step("a manager starts only with the new key", func() {
				m3.end(syscall.SIGKILL)
				m3.refused(m3.tryMuster(m3.server("--encryption-key-file", oldKey)...), 1, "not the one that this store was written with")
				m3.ok(keys.Newest().Write(m3.path("encryption.key")))
				m3.start()
				m3.says(m3.muster("get", "secret", "db", "-o", "go-template={{.data.password | base64decode}}"), "hunter2")
			})
		})
	}
}

// wantNoRecordOf fails if the embedded etcd's database, its free pages included, still has a backup's Secret as that was sealed.
func (m *storeManager) wantNoRecordOf(backupFile string) {
	file, err := os.ReadFile(backupFile)
	m.ok(err)
	saved, err := backup.Read(bytes.NewReader(file))
	m.ok(err)
	database, err := os.ReadFile(m.path(storeDatabase))
	m.ok(err)
	if sealed := saved.Image.Records["secrets/default/db"]; bytes.Contains(database, sealed[len(sealed)-32:]) {
		m.t.Errorf("%s still has the Secret under the old key", storeDatabase)
	}
}

// holds reports whether content has a text, as it is or in a gzip stream that starts anywhere in it.
func holds(content []byte, text string) bool {
	for rest, found := content, true; found; {
		if unpacker, err := gzip.NewReader(bytes.NewReader(rest)); err == nil {
			if unpacked, _ := io.ReadAll(unpacker); bytes.Contains(unpacked, []byte(text)) {
				return true
			}
		}
		next := bytes.Index(rest[min(1, len(rest)):], []byte("\x1f\x8b\x08"))
		rest, found = rest[min(next+1, len(rest)):], next >= 0
	}
	return bytes.Contains(content, []byte(text))
}

// wantOnlyInDownloads takes a snapshot of a cluster that has a text in a ConfigMap, and searches the manager's whole directory for it.
func (l *lab) wantOnlyInDownloads(cluster, text string) {
	l.t.Helper()
	download := filepath.Join(l.t.TempDir(), "snapshot.gz")
	l.muster("backup", "--cluster", cluster, download)
	if file, err := os.ReadFile(download); !holds(file, text) {
		l.t.Fatalf("the download lacks %q: %v", text, err)
	}
	l.wantNotOnManager(text)
}

func (l *lab) wantNotOnManager(text string) {
	l.t.Helper()
	encrypted := 0
	err := filepath.WalkDir(l.disk("m1", "var/lib/muster/server"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		if strings.HasSuffix(path, ".age") {
			encrypted++
		}
		// A file may have gone since it was listed.
		if file, _ := os.ReadFile(path); holds(file, text) {
			return fmt.Errorf("%s has %q", path, text)
		}
		return nil
	})
	if err != nil || encrypted == 0 {
		l.t.Errorf("the manager has %d encrypted snapshots: %v", encrypted, err)
	}
}

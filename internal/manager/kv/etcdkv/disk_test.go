package etcdkv

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/manager/kv"
)

// usedDir returns the files of a member that has written so many keys and stopped.
func usedDir(t *testing.T, keys int) string {
	dir := t.TempDir()
	m := must(Embed(t.Context(), dir))
	defer m.Close()
	for i := range keys {
		put(t, m, fmt.Sprintf("key-%04d", i))
	}
	return dir
}

// copyOf leaves out the zeros that the log is padded with, which etcd does not need.
func copyOf(t *testing.T, dir string) string {
	copied := t.TempDir()
	for _, path := range append(must(filepath.Glob(filepath.Join(logDir(dir), "*.wal"))), databasePath(dir)) {
		file := must(os.Open(path))
		content := must(io.ReadAll(io.LimitReader(file, 4<<20)))
		file.Close()
		write(filepath.Join(copied, must(filepath.Rel(dir, path))), content)
	}
	return copied
}

func write(path string, content []byte) {
	must(0, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)))
}

func TestDamagedFilesAreNamedBeforeEtcdStarts(t *testing.T) {
	// More than a thousand, so that the log has a snapshot.
	whole := usedDir(t, 1100)
	logOf := func(dir string) string { return must(filepath.Glob(filepath.Join(logDir(dir), "*.wal")))[0] }
	at := func(content []byte, key string) int { return bytes.LastIndex(content, []byte(key)) }
	for _, c := range []struct {
		title string
		file  func(dir string) string
		// alter returns nil to remove the file.
		alter func([]byte) []byte
		says  string
	}{
		{"nothing", logOf, func(b []byte) []byte { return b }, ""},
		{"the log is gone", logOf, func([]byte) []byte { return nil }, "its log"},
		{"the log is empty", logOf, func(b []byte) []byte { return b[:0] }, "its log"},
		{"the log has only its head", logOf, func(b []byte) []byte { return b[:100] }, "its log"},
		{"the log ends before its snapshot", logOf, func(b []byte) []byte { return b[:at(b, "key-0500")] }, "is cut short"},
		{"the log ends after its snapshot", logOf, func(b []byte) []byte { return b[:at(b, "key-1090")] }, "is cut short"},
		{"a bit of the log differs", logOf, func(b []byte) []byte { b[at(b, "key-1090")] ^= 1; return b }, "its log"},
		{"the database is gone", databasePath, func([]byte) []byte { return nil }, "its database"},
		{"the database is empty", databasePath, func(b []byte) []byte { return b[:0] }, "its database"},
		{"the database has one page", databasePath, func(b []byte) []byte { return b[:4096] }, "its database"},
		{"the database has eight", databasePath, func(b []byte) []byte { return b[:8*4096] }, "is cut short"},
		{"its pages are zeros", databasePath, func(b []byte) []byte { clear(b[2*4096:]); return b }, "its database"},
	} {
		dir := copyOf(t, whole)
		path := c.file(dir)
		if altered := c.alter(must(os.ReadFile(path))); altered == nil {
			must(0, os.Remove(path))
		} else {
			write(path, altered)
		}
		if err := Check(dir); (err == nil) != (c.says == "") || err != nil && (!errors.Is(err, kv.ErrDamaged) || !strings.Contains(err.Error(), c.says)) {
			t.Errorf("%s: got %v, want %q", c.title, err, c.says)
		}
	}
	if err := Check(t.TempDir()); err != nil {
		t.Errorf("an unused directory: %v", err)
	}
}

func TestSalvageFindsWhatOnlyTheLogHas(t *testing.T) {
	dir := usedDir(t, 3)
	behind := must(os.ReadFile(databasePath(dir)))
	m := must(Embed(t.Context(), dir))
	defer m.Close()
	swap := func() {
		counter := must(m.Get(t.Context(), "counter"))
		must(m.Commit(t.Context(), kv.Txn{Guard: "counter", Version: counter.Version, Ops: []kv.Op{{Key: "counter", Value: append(counter.Value, 'x')}}}))
	}
	// Each kind of request stands between two swaps, the second of which depends on the revisions having been counted right.
	for _, request := range []func(){
		func() { must(m.Hold(t.Context(), "held", []byte("x"))).Release() },
		func() { must(0, m.DeletePrefix(t.Context(), "key-0001")) },
		func() { must(0, m.DeletePrefix(t.Context(), "nothing")) },
		func() {
			must(m.Commit(t.Context(), kv.Txn{Guard: "a", Ops: []kv.Op{{Key: "a", Value: []byte("x")}, {Key: "key-0000", Delete: true}}}))
		},
		func() {
			_, _ = m.Commit(t.Context(), kv.Txn{Guard: "a", Ops: []kv.Op{{Key: "a", Value: []byte("refused")}}})
		},
		func() { _, _ = m.Remove(t.Context(), "nobody") },
	} {
		request()
		swap()
		swap()
	}
	want := must(m.List(t.Context(), ""))
	if _, err := Salvage(dir); !errors.Is(err, ErrRunning) {
		t.Errorf("while the member runs: %v", err)
	}
	m.Close()

	crashed := copyOf(t, dir)
	write(databasePath(crashed), behind)
	withoutLog := copyOf(t, dir)
	must(0, os.RemoveAll(logDir(withoutLog)))
	for title, dir := range map[string]string{"stopped": dir, "crashed": crashed, "without a log": withoutLog} {
		got, err := Salvage(dir)
		if err != nil || !kv.SameVersions(got, want) || !slices.EqualFunc(got, want, func(a, b kv.Entry) bool { return bytes.Equal(a.Value, b.Value) }) {
			t.Errorf("%s: got %v, %v; want %v", title, got, err, want)
		}
	}
	if err := Check(crashed); err != nil {
		t.Errorf("a database that trails its log: %v", err)
	}
}

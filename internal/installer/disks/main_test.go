//go:build linux

package disks

import (
	"bytes"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/internal/installer/disks/diskstest"
	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) {
	_ = os.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")
	testenv.Main(m)
}

var (
	must, sh = diskstest.Must, diskstest.Sh
	quiet    = slog.New(slog.DiscardHandler)
)

const secret = "a tenant's data."

func writeAt(t *testing.T, path string, offset int64, content []byte) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_SYNC, 0)
	must(t, err)
	defer file.Close()
	_, err = file.WriteAt(content, offset)
	must(t, err)
}

func fillWithSecrets(t *testing.T, path string, size int64) {
	t.Helper()
	writeAt(t, path, 0, bytes.Repeat([]byte(secret), int(size)/len(secret)))
}

func contentOf(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want an error with %q", err, words)
	}
}

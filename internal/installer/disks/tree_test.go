//go:build linux

package disks

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/installer/disks/diskstest"
)

func TestLinksLeadWhereTheyWouldInTheSystemAndNeverOut(t *testing.T) {
	outside := diskstest.Tree(t, map[string]string{"file": "outside"})
	dir := diskstest.Tree(t, map[string]string{
		"var/run": "-> /run", "up": "-> ../../../.." + outside, "out": "-> " + outside, "last": "-> " + outside + "/file",
		"loop": "-> /loop", "long": strings.Repeat("x", longestFile+1),
	})
	must(t, unix.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	tree, err := OpenTree(dir)
	must(t, err)
	defer tree.Close()

	for name, want := range map[string]string{"/loop": "too many", "/long": "longer than", "/pipe": "not a regular file", "/last": "no such file"} {
		_, err := tree.Read(name)
		wantError(t, err, want)
	}
	for name, want := range map[string]string{"/var/run/a": "run/a", "/up/file": outside + "/file", "/out/file": outside + "/file", "/last": "last"} {
		must(t, tree.Write(name, strings.NewReader(name), 0o600))
		if got := string(contentOf(t, filepath.Join(dir, want))); got != name {
			t.Errorf("%s has %q, want %q", want, got, name)
		}
	}
	must(t, tree.Remove("/out/file"))
	if entries, _ := os.ReadDir(outside); len(entries) != 1 || string(contentOf(t, filepath.Join(outside, "file"))) != "outside" {
		t.Error("a link has led out")
	}
}

//go:build linux

package disks

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func FuzzFstabMountsParentsFirstAndInsideTheRoot(f *testing.F) {
	f.Add("# table\nUUID=1 / ext4 defaults 0 1\nLABEL=e /boot/efi vfat umask=77\n/dev/a2 /boot/ btrfs ro,subvol=@b\n/swap none swap sw\n")
	f.Add("a /../..//b/. x noauto\nb /../c\r\nc")
	dir := f.TempDir()
	root, err := os.OpenRoot(dir)
	if err != nil {
		f.Fatal(err)
	}
	defer root.Close()
	f.Fuzz(func(t *testing.T, content string) {
		if err := errors.Join(root.MkdirAll("etc", 0o700), root.WriteFile("etc/fstab", []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
		entries, _ := readFstab(&Tree{root})
		for i, entry := range entries {
			inside, absolute := strings.CutPrefix(entry.target, "/")
			isBelow := func(earlier fstabEntry) bool { return strings.HasPrefix(earlier.target, entry.target+"/") }
			if !absolute || !filepath.IsLocal(inside) || entry.source[0] == '#' || slices.ContainsFunc(entries[:i], isBelow) {
				t.Errorf("entry %d of %+v is wrong", i, entries)
			}
		}
	})
}

//go:build linux

package linux

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
)

func TestWhichDirectoriesLieOnOtherDisks(t *testing.T) {
	sys := t.TempDir()
	var err error
	for _, dir := range []string{"sda/device", "sda/sda2/partition", "sda/sda3/partition", "sdb/device", "sdb/sdb1/partition", "sdc/device", "loop0"} {
		err = errors.Join(err, os.MkdirAll(filepath.Join(sys, dir), 0o755))
	}
	for link, target := range map[string]string{
		"dev/block/8:2": "sda/sda2", "dev/block/8:3": "sda/sda3", "dev/block/8:17": "sdb/sdb1", "dev/block/8:32": "sdc", "dev/block/7:0": "loop0", "class/block/sdc": "sdc",
		"dev/block/253:0": "dm-0", "dm-0/slaves/sdc": "sdc",
	} {
		link = filepath.Join(sys, link)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(link), 0o755), os.Symlink(filepath.Join(sys, target), link))
	}
	mounts, parsing := mountinfo.GetMountsFromReader(strings.NewReader(`1 0 8:2 / / rw - ext4 /dev/sda2 rw
2 1 8:3 / /var/lib/muster rw - ext4 /dev/sda3 rw
3 1 8:17 / /mnt/plain rw - ext4 /dev/sdb1 rw
4 1 253:0 / /mnt/lvm rw - ext4 /dev/mapper/a rw
6 1 7:0 / /mnt/file rw - ext4 /dev/loop0 rw
7 1 0:40 / /mnt/btrfs rw - btrfs /dev/sdc rw
8 1 8:32 / /mnt/covered rw - ext4 /dev/sdc rw
9 8 8:2 /srv /mnt/covered/db rw - ext4 /dev/sda2 rw
10 1 8:17 /db /var/lib/kubelet/pods/1/volumes/db rw - ext4 /dev/sdb1 rw
`), nil)
	if err = errors.Join(err, parsing); err != nil {
		t.Fatal(err)
	}
	if got, want := onOtherDisks(mounts, sys), []string{"/mnt/btrfs", "/mnt/plain"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := onOtherDisks(mounts[2:], sys); got != nil {
		t.Errorf("without knowing the system's disk, got %v", got)
	}
}

func TestOnlyAMountThatIsKeptCounts(t *testing.T) {
	dir := t.TempDir()
	fstab, kept, mounted := filepath.Join(dir, "fstab"), filepath.Join(dir, "kept"), []string{"/mnt/by-hand", "/mnt/db", "/mnt/old", "/mnt/a b"}
	if err := os.WriteFile(fstab, []byte("LABEL=root / ext4 defaults\nUUID=1\t/mnt/db/  xfs noatime 0 2\n#UUID=2 /mnt/old xfs\nUUID=3 /mnt/a\\040b xfs\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	got := keepMounts(mounted, fstab, kept)
	if lines, _ := os.ReadFile(kept); !slices.Equal(got, []string{"/mnt/db"}) || string(lines) != "UUID=1 /mnt/db/ xfs noatime 0 2" {
		t.Errorf("got %v, and kept %q", got, lines)
	}
	if got := keepMounts(mounted, fstab, filepath.Join(dir, "missing", "kept")); got != nil {
		t.Errorf("%v count, though nothing is kept", got)
	}
}

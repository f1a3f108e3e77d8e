//go:build linux

package disks

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/installer/disks/diskstest"
)

const diskSize, dataOffset = 128*mebibyte + 512, 64 * mebibyte

var plainRoot = map[string]string{
	"etc/os-release": "-> ../usr/lib/os-release", "usr/lib/os-release": "ID=test",
	"etc/fstab": "# comment\nLABEL=root / ext4 defaults 0 1\nLABEL=BOOT /boot ext4 defaults 0 2\nserver:/x /mnt nfs defaults\n",
}

func writeImage(t *testing.T, disk, image string) {
	t.Helper()
	content := contentOf(t, image)
	must(t, Write(t.Context(), disk, bytes.NewReader(content), int64(len(content)), 0))
}

func within(t *testing.T, disk string, look func(*Mounted)) {
	t.Helper()
	m, err := Mount(t.Context(), disk)
	must(t, err)
	defer func() { must(t, m.Close()) }()
	look(m)
}

func capacity(t *testing.T, dir string) int64 {
	t.Helper()
	var stat unix.Statfs_t
	must(t, unix.Statfs(dir, &stat))
	return int64(stat.Blocks) * stat.Bsize
}

func TestFitFillsTheDiskAndAReinstallKeepsTheData(t *testing.T) {
	disk, file := diskstest.Loop(t, diskSize, 512)
	image := diskstest.Image(t, plainRoot)
	writeImage(t, disk, image)
	must(t, Fit(t.Context(), disk, dataOffset, false))

	if dump := sh(t, "sfdisk --verify %s 2>&1; sfdisk --disk-id %[1]s", disk); !strings.Contains(dump, "No errors") || strings.Contains(dump, "backup") || strings.Contains(dump, diskstest.ImageID) {
		t.Errorf("the table is unsound, or has the image's ID:\n%s", dump)
	}
	if !bytes.HasPrefix(contentOf(t, file), []byte("boot code")) {
		t.Error("a BIOS would find no boot code")
	}
	var first Partition
	within(t, disk, func(m *Mounted) {
		if root := m.Partitions[0]; root.UUID != diskstest.RootUUID || root.Start+root.Size != dataOffset || capacity(t, m.Dir) < 48*mebibyte {
			t.Errorf("the root is %+v, with room for %d bytes", root, capacity(t, m.Dir))
		}
		if first = m.Data; first.Start != dataOffset || first.Size != 63*mebibyte || !m.Partitions[2].IsESP() || m.Partitions[2].Number() != "15" {
			t.Errorf("the data partition is %+v, among %+v", first, m.Partitions)
		}
		contentOf(t, filepath.Join(m.Dir, "boot/vmlinuz"))
		must(t, os.WriteFile(filepath.Join(m.Dir, DataDir, "volume"), []byte(secret), 0o600))
		must(t, os.WriteFile(filepath.Join(m.Dir, "old"), nil, 0o600))
	})

	// The first attempt is cut off, and leaves no partition table.
	wantError(t, Write(t.Context(), disk, bytes.NewReader(make([]byte, 2*mebibyte)), diskstest.ImageSize, dataOffset), "shorter")
	must(t, CheckData(t.Context(), disk, dataOffset))
	must(t, Write(t.Context(), disk, bytes.NewReader(contentOf(t, image)), diskstest.ImageSize, dataOffset))
	if table := sh(t, "sfdisk --verify %s 2>&1; sfdisk --dump %[1]s", disk); !strings.Contains(table, "No errors") || strings.Contains(table, "backup") || !strings.Contains(table, DataLabel) {
		t.Errorf("a system that booted now would not see the data partition:\n%s", table)
	}
	must(t, Fit(t.Context(), disk, dataOffset, true))
	must(t, Fit(t.Context(), disk, dataOffset, true))
	within(t, disk, func(m *Mounted) {
		_, err := os.Stat(filepath.Join(m.Dir, "old"))
		if string(contentOf(t, filepath.Join(m.Dir, DataDir, "volume"))) != secret || m.Data.Size != first.Size || err == nil {
			t.Errorf("the data has changed, or the root has not: %+v, %v", m.Data, err)
		}
	})

	writeImage(t, disk, image)
	must(t, Fit(t.Context(), disk, dataOffset, false))
	within(t, disk, func(m *Mounted) {
		if _, err := os.Stat(filepath.Join(m.Dir, DataDir, "volume")); err == nil {
			t.Error("the data was kept without an order to")
		}
	})
}

func TestFitRefusesWithoutTouchingWhereTheDataWouldBe(t *testing.T) {
	disk, file := diskstest.Loop(t, diskSize, 512)
	writeImage(t, disk, diskstest.Image(t, map[string]string{"no-system": ""}))
	writeAt(t, disk, dataOffset, []byte(secret))
	wantError(t, Fit(t.Context(), disk, dataOffset, true), "no ext4 file system")
	wantError(t, Fit(t.Context(), disk, 16*mebibyte, false), "partition 1 ends at")
	wantError(t, Fit(t.Context(), disk, 127*mebibyte, false), "choose a larger disk")
	wantError(t, Fit(t.Context(), disk, dataOffset, false), "root file system")
	if !bytes.HasPrefix(contentOf(t, file)[dataOffset:], []byte(secret)) {
		t.Error("the data partition was formatted")
	}
	if mounts := string(contentOf(t, "/proc/self/mounts")); strings.Contains(mounts, disk+"p") {
		t.Errorf("something stays mounted:\n%s", mounts)
	}
}

func TestCheckDataTakesOnlyMustersWholeFileSystem(t *testing.T) {
	const offset = 2 * mebibyte
	for want, script := range map[string]string{
		"":                 "",
		"no ext4":          "dd if=/dev/zero of=$disk bs=1M seek=2 count=1 conv=notrunc",
		`the label "home"`: "mke2fs -q -F -t ext4 -L home -E offset=$((2 << 20)) $disk 8M",
		"damaged":          "printf x | dd of=$disk bs=1 seek=$(((2 << 20) + 1024 + 200)) conv=notrunc",
		"larger":           "truncate -s 8M $disk",
	} {
		disk := diskstest.File(t, "disk", 11*mebibyte)
		sh(t, "disk=%s; mke2fs -q -t ext4 -b 4096 -O %s -L %s -E offset=%d $disk 8M; %s", disk, dataFeatures, DataLabel, offset, script)
		if err := CheckData(t.Context(), disk, offset); want == "" {
			must(t, err)
		} else {
			wantError(t, err, want)
		}
	}
}

func TestRootsThatGrowOnlyWhileMounted(t *testing.T) {
	for kind, script := range map[string]string{
		"xfs":   "mkfs.xfs -q $part; mount $part $dir; mkdir $dir/etc; touch $dir/etc/os-release",
		"btrfs": "mkfs.btrfs -q $part; mount $part $dir; btrfs subvolume create $dir/root; mkdir $dir/root/etc; touch $dir/root/etc/os-release",
	} {
		t.Run(kind, func(t *testing.T) {
			if _, err := exec.LookPath("mkfs." + kind); err != nil || !slices.Contains(strings.Fields(string(contentOf(t, "/proc/filesystems"))), kind) {
				t.Skip("this machine cannot make or mount " + kind)
			}
			disk, _ := diskstest.Loop(t, 1100*mebibyte, 4096)
			sh(t, "printf 'label: gpt\n,310M\n' | sfdisk -q --no-tell-kernel %s; partx --update %[1]s; part=%[1]sp1 dir=%s; %s; umount $dir", disk, t.TempDir(), script)
			must(t, Fit(t.Context(), disk, 1024*mebibyte, false))
			within(t, disk, func(m *Mounted) {
				if got := capacity(t, m.Dir); got < 900*mebibyte {
					t.Errorf("the root has room for %d bytes", got)
				}
			})
		})
	}
}

//go:build linux

// Package diskstest makes disks for tests, out of files.
package diskstest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testenv"
)

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Sh runs a formatted shell script that must succeed, and returns its output.
func Sh(t testing.TB, format string, args ...any) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", fmt.Sprintf(format, args...))
	var complaint strings.Builder
	cmd.Stderr = &complaint
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, output, &complaint)
	}
	return strings.TrimSpace(string(output))
}

// File returns the path of a new sparse file.
func File(t testing.TB, name string, size int64) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	Must(t, os.WriteFile(path, nil, 0o600))
	Must(t, os.Truncate(path, size))
	return path
}

// Loop returns a block device over a new sparse file, and the file.
func Loop(t testing.TB, size int64, sector int) (device, file string) {
	t.Helper()
	testenv.NeedRoot(t)
	testenv.Need(t, "losetup", "sfdisk", "mke2fs")
	if _, err := os.Stat("/dev/loop-control"); err != nil {
		t.Skip("this machine has no loop devices")
	}
	file = File(t, "disk", size)
	device = Sh(t, "losetup --find --show --partscan --sector-size %d %s", sector, file)
	t.Cleanup(func() { Sh(t, "losetup --detach %s", device) })
	return device, file
}

// Tree fills a new directory. A content that begins with "-> " makes a link.
func Tree(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			Must(t, os.Symlink(target, path))
		} else {
			Must(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
	return dir
}

// What an Image is made of.
const (
	ImageSize = 24 << 20
	ImageID   = "11111111-1111-4111-8111-111111111111"
	RootUUID  = "22222222-2222-4222-8222-222222222222"
)

// Image returns a file that is laid out as Ubuntu's cloud image is: partition 1 is the root and lies last, behind the ESP
// and a /boot with the label BOOT, which has the file vmlinuz. The MBR begins with "boot code".
func Image(t testing.TB, root map[string]string) string {
	t.Helper()
	testenv.Need(t, "sfdisk", "mke2fs")
	image := File(t, "image", ImageSize)
	Sh(t, `sfdisk --quiet --no-tell-kernel %[1]s <<-END
		label: gpt
		label-id: %[2]s
		%[1]s1: start=6MiB, size=17MiB, uuid=%[3]s
		%[1]s15: start=1MiB, size=1MiB, type=uefi
		%[1]s16: start=2MiB, size=4MiB
		END
		printf 'boot code' | dd of=%[1]s conv=notrunc
		mke2fs -q -t ext4 -L BOOT -d %[4]s -E offset=$((2 << 20)) %[1]s 4M
		mke2fs -q -t ext4 -L root -d %[5]s -E offset=$((6 << 20)) %[1]s 17M`,
		image, ImageID, RootUUID, Tree(t, map[string]string{"vmlinuz": "kernel"}), Tree(t, root))
	return image
}

//go:build linux

package linux

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestEraseSparesMountedVolumesAndKeepsADiskOfItsOwn(t *testing.T) {
	testenv.NeedRoot(t)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// The thread ends with the test, and its mounts with it.
	runtime.LockOSThread()
	must(unix.Unshare(unix.CLONE_NEWNS))
	must(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))

	root := t.TempDir()
	share, kubelet, disk := filepath.Join(root, "share"), filepath.Join(root, "kubelet"), filepath.Join(root, "disk")
	volume := filepath.Join(kubelet, "pods", "a pod", "volume")
	for _, dir := range []string{share, volume, disk} {
		must(os.MkdirAll(dir, 0o755))
	}
	must(os.WriteFile(filepath.Join(share, "ledger"), []byte("precious"), 0o600))
	must(unix.Mount(share, volume, "", unix.MS_BIND, ""))
	must(unix.Mount("tmpfs", volume, "tmpfs", 0, ""))
	must(os.Symlink(share, filepath.Join(kubelet, "link")))
	must(unix.Mount("tmpfs", disk, "tmpfs", 0, ""))
	defer func() { _ = unix.Unmount(disk, 0) }()
	must(os.WriteFile(filepath.Join(disk, "old"), nil, 0o600))

	must(erase(kubelet))
	must(erase(disk))
	if _, err := os.Lstat(kubelet); err == nil {
		t.Error("the directory is still there")
	}
	if content, _ := os.ReadFile(filepath.Join(share, "ledger")); string(content) != "precious" {
		t.Error("the wipe reached into a volume")
	}
	if entries, err := os.ReadDir(disk); err != nil || len(entries) > 0 {
		t.Errorf("the disk holds %v, %v", entries, err)
	}
}

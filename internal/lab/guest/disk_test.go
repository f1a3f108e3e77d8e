package guest

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAProgramBehindASymbolicLinkIsPutOnTheDiskItself(t *testing.T) {
	dir, disk := t.TempDir(), Disk(t.TempDir())
	if err := os.WriteFile(filepath.Join(dir, "etcd-3.7"), nil, 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink("etcd-3.7", filepath.Join(dir, "etcd")); err != nil {
		t.Fatal(err)
	}
	if err := disk.Link(filepath.Join(dir, "etcd"), "/usr/local/sbin/etcd"); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Lstat(disk.Path("/usr/local/sbin/etcd")); err != nil || !info.Mode().IsRegular() {
		t.Errorf("the disk has %v, %v", info, err)
	}
}

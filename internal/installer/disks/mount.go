//go:build linux

package disks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Nothing of an image is run, and the data partition may be a tenant's work.
const mountFlags = unix.MS_NODEV | unix.MS_NOSUID | unix.MS_NOEXEC | unix.MS_NOATIME

var rootTypes = []string{"ext4", "ext3", "ext2", "xfs", "btrfs"}

// volume is a partition and what blkid finds in it.
type volume struct {
	Partition
	tags map[string]string
}

// Mounted is an installed system whose file systems are in their places below Dir.
type Mounted struct {
	Dir        string
	Partitions []Partition
	// Data is the data partition, at DataDir. It is the zero value before Fit.
	Data Partition

	root    volume
	volumes []volume
	points  []string
}

// Mount mounts the system on a block device for writing: its root, the Linux file systems that its fstab has on the same disk, and the data partition.
func Mount(ctx context.Context, path string) (*Mounted, error) {
	m, err := mountRoot(ctx, path, 0)
	if err != nil {
		return nil, err
	}
	if err := m.mountRest(); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// Close unmounts everything, which writes it to the disk.
func (m *Mounted) Close() (err error) {
	for _, point := range slices.Backward(m.points) {
		if failure := unix.Unmount(point, unix.UMOUNT_NOFOLLOW); failure != nil {
			err = errors.Join(err, fmt.Errorf("unmounting %s: %w", point, failure))
		}
	}
	m.points = nil
	_ = os.Remove(m.Dir)
	return err
}

// mountRoot finds the root by its content, since many images give it no type of its own. It tries the largest partition first.
func mountRoot(ctx context.Context, path string, flags uintptr) (_ *Mounted, err error) {
	m := &Mounted{}
	if m.Partitions, err = Partitions(ctx, path); err != nil {
		return nil, err
	}
	for _, p := range m.Partitions {
		v := volume{Partition: p}
		if p.Name == DataLabel {
			m.Data = p
			continue
		}
		if v.tags, err = probe(ctx, p.Node); err != nil {
			return nil, err
		}
		m.volumes = append(m.volumes, v)
	}
	slices.SortStableFunc(m.volumes, func(a, b volume) int { return cmp.Compare(b.Size, a.Size) })
	if m.Dir, err = mountPoint(); err != nil {
		return nil, err
	}
	var failures error
	for _, m.root = range m.volumes {
		options := []string{""}
		if kind := m.root.tags["TYPE"]; kind == "btrfs" {
			options = append(options, "subvol=root", "subvol=@")
		} else if !slices.Contains(rootTypes, kind) {
			continue
		}
		for _, option := range options {
			if err := m.mount(m.root.Node, m.root.tags["TYPE"], m.Dir, flags, option); err != nil {
				failures = errors.Join(failures, err)
				continue
			}
			if isRoot(m.Dir) {
				return m, nil
			}
			if err := unix.Unmount(m.Dir, 0); err != nil {
				return nil, err
			}
			m.points = nil
		}
	}
	return nil, errors.Join(fmt.Errorf("no partition of %s has a root file system with /etc/os-release; use an image whose root is ext4, XFS or Btrfs, without LVM or encryption", path), failures, m.Close())
}

func mountPoint() (string, error) {
	// An initramfs may have no /tmp.
	if err := os.MkdirAll(os.TempDir(), 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp("", "muster-mount-")
}

func isRoot(dir string) bool {
	tree, err := OpenTree(dir)
	if err != nil {
		return false
	}
	defer tree.Close()
	// The file may be a link into a /usr that is not mounted yet.
	_, err = tree.root.Lstat("etc/os-release")
	return err == nil || tree.Has("/etc") && tree.Has("/usr/lib/os-release")
}

func (m *Mounted) mount(node, kind, point string, flags uintptr, options string) error {
	if err := unix.Mount(node, point, kind, flags|mountFlags, options); err != nil {
		return fmt.Errorf("mounting %s as %s: %w", node, kind, err)
	}
	m.points = append(m.points, point)
	return nil
}

func (m *Mounted) mountRest() error {
	tree, err := OpenTree(m.Dir)
	if err != nil {
		return err
	}
	defer tree.Close()
	mountIn := func(node, kind, target, options string) error {
		point, err := tree.MakeDir(target, 0o755)
		if err != nil {
			return err
		}
		return m.mount(node, kind, filepath.Join(m.Dir, point), 0, options)
	}
	entries, err := readFstab(tree)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		i := slices.IndexFunc(m.volumes, entry.names)
		if i < 0 || !slices.Contains(rootTypes, m.volumes[i].tags["TYPE"]) || strings.HasPrefix(entry.target+"/", DataDir+"/") {
			continue
		}
		if err := mountIn(m.volumes[i].Node, m.volumes[i].tags["TYPE"], entry.target, entry.subvolume); err != nil {
			return err
		}
	}
	if m.Data.Node == "" {
		return nil
	}
	return mountIn(m.Data.Node, "ext4", DataDir, "")
}

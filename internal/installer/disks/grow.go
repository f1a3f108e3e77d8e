//go:build linux

package disks

import (
	"context"
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// growRoot gives the root the free space behind it. Partitions' numbers need not be in the order of their places.
func (d *device) growRoot(ctx context.Context) error {
	m, err := mountRoot(ctx, d.Name(), unix.MS_RDONLY)
	if err != nil {
		return err
	}
	if err := m.Close(); err != nil {
		return err
	}
	root, end := m.root, d.dataEnd()
	for _, p := range m.Partitions {
		if p.Start > root.Start {
			end = min(end, p.Start)
		}
	}
	if end > root.Start+root.Size {
		if err := editTable(ctx, fmt.Sprintf("size=%d\n", (end-root.Start)/d.sector), "--partno", root.Number(), d.Name()); err != nil {
			return err
		}
		if _, err := d.publish(ctx); err != nil {
			return err
		}
	}
	if err := growFileSystem(ctx, d.Name(), root, end-root.Start); err != nil {
		return fmt.Errorf("growing the image's root file system: %w", err)
	}
	return nil
}

func growFileSystem(ctx context.Context, path string, root volume, size int64) error {
	grow := map[string]func(*os.File, int64) error{"xfs": growXFS, "btrfs": growBtrfs}[root.tags["TYPE"]]
	if grow == nil {
		if err := checkExt4(ctx, root.Node, "-f"); err != nil {
			return err
		}
		// Without -f it would compare the time of that check with the clock of the machine that made the image.
		_, err := run(ctx, "", "resize2fs", "-f", root.Node)
		return err
	}
	// These two grow only while they are mounted.
	m, err := mountRoot(ctx, path, 0)
	if err != nil {
		return err
	}
	dir, err := os.Open(m.Dir)
	if err == nil {
		err = errors.Join(grow(dir, size), dir.Close())
	}
	return errors.Join(err, m.Close())
}

func growXFS(dir *os.File, size int64) error {
	const getGeometry, growData = 0x80705864, 0x4010586e // XFS_IOC_FSGEOMETRY_V1, XFS_IOC_FSGROWFSDATA
	var geometry struct {
		blockSize    uint32
		_            [6]uint32
		inodePercent uint32
		_            [10]uint64
	}
	if err := ioctl(dir, getGeometry, unsafe.Pointer(&geometry)); err != nil {
		return err
	}
	request := struct {
		blocks       uint64
		inodePercent uint32
	}{uint64(size) / uint64(geometry.blockSize), geometry.inodePercent}
	return ioctl(dir, growData, unsafe.Pointer(&request))
}

func growBtrfs(dir *os.File, _ int64) error {
	const resize = 0x50009403 // BTRFS_IOC_RESIZE
	var request struct {
		_    int64
		size [4088]byte
	}
	copy(request.size[:], "max")
	return ioctl(dir, resize, unsafe.Pointer(&request))
}

func ioctl(file *os.File, request uintptr, argument unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), request, uintptr(argument)); errno != 0 {
		return errno
	}
	return nil
}

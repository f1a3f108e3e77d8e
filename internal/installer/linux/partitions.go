//go:build linux

package linux

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/command"
	"github.com/muster/muster/internal/installer/disks"
)

// mountToRead returns a partition's files. No link in them leads out.
func mountToRead(ctx context.Context, partition disks.Partition) (files fs.FS, unmount func(), err error) {
	kind, err := command.Output(ctx, "blkid", "--probe", "--output", "value", "--match-tag", "TYPE", partition.Node)
	if err != nil {
		return nil, nil, err
	}
	dir, err := os.MkdirTemp("", "")
	if err != nil {
		return nil, nil, err
	}
	if err := unix.Mount(partition.Node, dir, strings.TrimSpace(kind), unix.MS_RDONLY|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("mounting %s: %w", partition.Node, err), os.Remove(dir))
	}
	release := func() {
		_ = unix.Unmount(dir, unix.MNT_DETACH)
		_ = os.Remove(dir)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		release()
		return nil, nil, err
	}
	return root.FS(), func() {
		_ = root.Close()
		release()
	}, nil
}

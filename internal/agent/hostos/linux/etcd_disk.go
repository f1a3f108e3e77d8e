//go:build linux

package linux

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/protocol"
)

const (
	// logRoom is two segments of etcd's log: it allocates the next one ahead, and gives that back when it exits.
	logRoom = 128 << 20
	// recoveryRoom keeps a disk at the edge from being reported anew each time.
	recoveryRoom = 32 << 20
)

// WatchEtcdDisk implements hostos.OS.
func (h *Host) WatchEtcdDisk(ctx context.Context, dir string, report func(*protocol.EtcdDisk)) error {
	var last *protocol.EtcdDisk
	wait.UntilWithContext(ctx, func(context.Context) {
		last = etcdDisk(dir, last)
		report(last)
	}, time.Second)
	return nil
}

// etcdDisk returns nil for a disk that has room, or cannot be asked. was is the last answer.
func etcdDisk(dir string, was *protocol.EtcdDisk) *protocol.EtcdDisk {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil && unix.Statfs(filepath.Dir(dir), &disk) != nil || disk.Blocks == 0 {
		return nil
	}
	// etcd runs as root, and so may use the reserved blocks.
	free := int64(disk.Bfree) * disk.Bsize
	if disk.Files > 0 && disk.Ffree == 0 {
		free = 0
	}
	var file int64
	if info, err := os.Stat(filepath.Join(dir, "member", "snap", "db")); err == nil {
		file = info.Size()
	}
	return judgeDisk(dir, free, file, was)
}

func judgeDisk(dir string, free, file int64, was *protocol.EtcdDisk) *protocol.EtcdDisk {
	switch {
	case free < logRoom, was != nil && was.Full && free < logRoom+recoveryRoom:
		return &protocol.EtcdDisk{Path: dir, Full: true}
	case free < file+2*logRoom, was != nil && free < file+2*logRoom+recoveryRoom:
		return &protocol.EtcdDisk{Path: dir}
	}
	return nil
}

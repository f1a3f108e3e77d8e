//go:build linux

package linux

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos/linux/baseline"
	"github.com/muster/muster/internal/agent/volumes"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/network/podnet"
	"github.com/muster/muster/internal/protocol"
)

// BeginWipe implements hostos.OS. The tenant had root, so the cached files are read again before anyone else runs them.
func (h *Host) BeginWipe(*protocol.Node) { h.verified.Clear() }

// Wipe implements hostos.OS.
func (h *Host) Wipe(_ context.Context, node *protocol.Node) error {
	if err := errors.Join(h.unlinkPlugins(), h.eraseAddOns()); err != nil {
		return err
	}
	// The node may have begun under an agent that took no notes.
	if h.Exists(h.binDir()) {
		_ = h.noteBaseline(node)
	}
	for _, path := range []string{api.FilesDir, api.AuditLogDir, volumes.Dir, podnet.DataDir} {
		if err := erase(path); err != nil {
			return err
		}
	}
	if err := h.baseline(node).Restore(erase); err != nil {
		return err
	}
	// These hold the notes, and so go last.
	for _, path := range []string{kubeconf.RunDir, h.Dir()} {
		if err := erase(path); err != nil {
			return err
		}
	}
	defer unix.Sync()
	return h.eraseListed(node.WipePaths)
}

func (h *Host) baseline(node *protocol.Node) baseline.Machine {
	return baseline.Machine{Root: "/", Dir: h.Dir(), OwnCNI: node.Network.OwnCNI}
}

// noteBaseline knows a node that has begun by its programs, which come before all else that it does.
func (h *Host) noteBaseline(node *protocol.Node) error {
	return h.baseline(node).Take(h.Exists(h.binDir()))
}

func (h *Host) unlinkPlugins() (err error) {
	entries, _ := os.ReadDir(sharedCNIDir)
	for _, entry := range entries {
		path := filepath.Join(sharedCNIDir, entry.Name())
		if target, _ := os.Readlink(path); strings.HasPrefix(target, h.binDir()+"/") {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

// erase removes a path, but only once nothing is mounted below it: a pod's volume is somebody's data.
// A directory that is a disk of its own, or a link to one, is emptied and stays.
func erase(path string) error {
	target, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := unmountBelow(target); err != nil {
		return err
	}
	if ownDisk, _ := mountinfo.Mounted(target); !ownDisk && !isLink(path) {
		return os.RemoveAll(target)
	}
	entries, err := os.ReadDir(target)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(target, entry.Name())))
	}
	return err
}

func isLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

func unmountBelow(dir string) error {
	ours := func(mount *mountinfo.Info) (skip, stop bool) {
		// The kubelet binds its directory onto itself to make it shared.
		itself := mount.Mountpoint == dir && (mount.FSType == "nsfs" || (dir == kubeconf.KubeletDir && strings.HasSuffix(mount.Root, "/lib/kubelet")))
		return !itself && !strings.HasPrefix(mount.Mountpoint, dir+"/"), false
	}
	var failure error
	// Mounts can be stacked, and one that is hidden shows only once the one above has gone.
	for range 10 {
		mounts, err := mountinfo.GetMounts(ours)
		if err != nil || len(mounts) == 0 {
			return err
		}
		slices.SortFunc(mounts, func(a, b *mountinfo.Info) int { return cmp.Compare(len(b.Mountpoint), len(a.Mountpoint)) })
		for _, mount := range mounts {
			// Private first: unmounting a pod's copy of a host's directory must not unmount the host's own below it.
			_ = unix.Mount("", mount.Mountpoint, "", unix.MS_PRIVATE, "")
		}
		for _, mount := range mounts {
			failure = errors.Join(fmt.Errorf("%s stays mounted", mount.Mountpoint), unix.Unmount(mount.Mountpoint, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW))
		}
	}
	return failure
}

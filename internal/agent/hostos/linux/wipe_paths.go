//go:build linux

package linux

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/muster/muster/api"
)

// sharedFileSystems hold data that is not this host's alone.
var sharedFileSystems = []string{"nfs", "nfs4", "cifs", "smb3", "ceph", "lustre", "gpfs", "gfs2", "ocfs2", "9p", "virtiofs", "fuse"}

// eraseListed erases spec.wipe.paths. One that is refused holds up no other, and leaves the wipe unconfirmed.
func (h *Host) eraseListed(paths []string) (failure error) {
	kept := append(api.SystemDirs(), api.SystemDir{Path: h.DataDir}, api.SystemDir{Path: h.executable})
	for _, path := range paths {
		err := api.CheckWipePath(path)
		if err == nil {
			err = eraseUnlessKept(filepath.Clean(path), kept)
		}
		if err != nil {
			failure = errors.Join(failure, fmt.Errorf("spec.wipe.paths has %s, which is not erased: %w", path, err))
		}
	}
	return failure
}

func eraseUnlessKept(path string, kept []api.SystemDir) error {
	target, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return err
	}
	var resolved []api.SystemDir
	for _, dir := range kept {
		if dir.Path, err = filepath.EvalSymlinks(dir.Path); err == nil {
			resolved = append(resolved, dir)
		}
	}
	if err := objectTo(target, resolved, mounts); err != nil {
		return err
	}
	return erase(path)
}

// objectTo says why a path must not be erased. Neither it nor the kept directories have links in them.
func objectTo(target string, kept []api.SystemDir, mounts []*mountinfo.Info) error {
	mount, place := locate(target, mounts)
	if kind, _, _ := strings.Cut(mount.FSType, "."); slices.Contains(sharedFileSystems, kind) {
		return fmt.Errorf("it is on a file system of type %s, which other machines may share", mount.FSType)
	}
	for _, dir := range kept {
		if dir.Forbids(target) {
			return fmt.Errorf("it leads to %s, and %s is the system's", target, dir.Path)
		}
		other, otherPlace := locate(dir.Path, mounts)
		sameDisk := other != mount && other.Major == mount.Major && other.Minor == mount.Minor
		if sameDisk && (api.SystemDir{Path: otherPlace, Shared: dir.Shared}).Forbids(place) {
			return fmt.Errorf("the mount at %s makes it another way into %s, which is the system's", mount.Mountpoint, dir.Path)
		}
	}
	for _, below := range mounts {
		if below.Mountpoint != target && api.PathWithin(below.Mountpoint, target) {
			return fmt.Errorf("%s is mounted below it; unmount that, or list the paths beside it", below.Mountpoint)
		}
	}
	return nil
}

// locate returns the mount that a path is reached through, and where the path is within that file system.
func locate(path string, mounts []*mountinfo.Info) (*mountinfo.Info, string) {
	found := &mountinfo.Info{}
	// Of two at one point, the later is on top.
	for _, mount := range mounts {
		if api.PathWithin(path, mount.Mountpoint) && len(mount.Mountpoint) >= len(found.Mountpoint) {
			found = mount
		}
	}
	return found, filepath.Join(found.Root, strings.TrimPrefix(path, found.Mountpoint))
}

//go:build linux

package system

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/internal/agent/hostos/linux"
	"github.com/muster/muster/internal/installer/disks"
	"github.com/muster/muster/internal/kubeconf"
)

// bound are the directories of the data partition that appear elsewhere. The agent's own, with containerd's and etcd's data,
// and the volumes are below disks.DataDir as they are.
var bound = []struct{ dir, at string }{{"kubelet", kubeconf.KubeletDir}, {"pod-logs", "/var/log/pods"}}

// A host boots without an optional mount, so that someone can log in. The ordering keeps it until all programs have stopped.
const optional = "nofail,x-systemd.before=local-fs.target"

func (i *image) openData(root string) error {
	dir, err := i.MakeDir(disks.DataDir, 0o755)
	if err != nil {
		return err
	}
	i.dataDir = filepath.Join(root, dir)
	i.data, err = disks.OpenTree(i.dataDir)
	return err
}

// dataSubdir makes a directory at the top of the data partition. It removes nothing, and takes no link for one.
func (i *image) dataSubdir(name string, mode fs.FileMode) error {
	if info, err := i.data.Lstat(name); err == nil && !info.IsDir() {
		return fmt.Errorf("%s is not a directory; mend that from a rescue system, or give the host's data up and install with --erase", path.Join(disks.DataDir, name))
	}
	_, err := i.data.MakeDir(name, mode)
	return err
}

// mountPoints are all that the agent must not start without.
func (i *image) mountPoints() []string {
	points := []string{disks.DataDir}
	for _, b := range bound {
		points = append(points, b.at)
	}
	return append(points, i.otherMounts...)
}

// keptMounts returns the old system's lines of fstab for other disks. Without them, pods would find their volumes empty.
func (i *image) keptMounts() (lines []string, err error) {
	name := strings.TrimPrefix(linux.KeptFstab, disks.DataDir+"/")
	if info, err := i.data.Lstat(name); !i.Order.KeepData || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file; mend that from a rescue system", linux.KeptFstab)
	}
	content, err := i.data.Read(name)
	own := i.mountPoints()
	lines, i.otherMounts = linux.FstabLines(content, func(target string) bool { return !slices.Contains(own, target) })
	for n, line := range lines {
		fields := strings.Fields(line)
		if len(fields) == 3 {
			fields = append(fields, "defaults")
		}
		fields[3] = strings.TrimSuffix(fields[3], ","+optional) + "," + optional
		lines[n] = strings.Join(fields, " ")
	}
	return lines, err
}

func (i *image) mountData() error {
	lines := []string{fmt.Sprintf("PARTUUID=%s %s ext4 %s,x-systemd.device-timeout=5min 0 2", i.dataUUID, disks.DataDir, optional)}
	for _, b := range bound {
		if err := i.dataSubdir(b.dir, 0o755); err != nil {
			return err
		}
		if _, err := i.MakeDir(b.at, 0o755); err != nil {
			return err
		}
		// private and then shared start a new peer group. Otherwise each mount of a pod's would appear twice, and the kubelet would not detach it.
		lines = append(lines, fmt.Sprintf("%s %s none bind,private,shared,%s 0 0", path.Join(disks.DataDir, b.dir), b.at, optional))
	}
	kept, err := i.keptMounts()
	if err != nil {
		return err
	}
	return i.amend("/etc/fstab", 0o644, func(fields []string) bool {
		return len(fields) < 2 || !slices.Contains(i.mountPoints(), path.Clean(fields[1]))
	}, append(lines, kept...)...)
}

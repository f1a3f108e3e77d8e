//go:build linux

package linux

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/muster/muster/internal/kubeconf"
)

// mountsOfOtherDisks returns the directories that lie wholly on disks other than the system's. It returns none if it cannot tell.
func mountsOfOtherDisks() []string {
	mounts, _ := mountinfo.GetMounts(nil)
	return onOtherDisks(mounts, "/sys")
}

func onOtherDisks(mounts []*mountinfo.Info, sys string) (dirs []string) {
	disksOf := func(m *mountinfo.Info) []string {
		if m.Major == 0 && strings.HasPrefix(m.Source, "/dev/") {
			// Btrfs has no device number of its own.
			return disksUnder(filepath.Join(sys, "class/block", filepath.Base(m.Source)))
		}
		return disksUnder(fmt.Sprintf("%s/dev/block/%d:%d", sys, m.Major, m.Minor))
	}
	var system []string
	for _, m := range mounts {
		if m.Mountpoint == "/" {
			system = disksOf(m)
		}
	}
	for _, m := range mounts {
		if strings.HasPrefix(m.Mountpoint, kubeconf.KubeletDir+"/") {
			continue
		}
		if disks := disksOf(m); len(system) > 0 && len(disks) > 0 && !slices.ContainsFunc(disks, func(d string) bool { return slices.Contains(system, d) }) {
			dirs = append(dirs, m.Mountpoint)
		} else {
			// Mounts are listed in the order in which they were made. This one covers a part of any earlier one above it.
			dirs = slices.DeleteFunc(dirs, func(dir string) bool { return strings.HasPrefix(m.Mountpoint+"/", dir+"/") })
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// disksUnder follows a block device of sysfs through partitions, LVM and RAID. It returns none if a part of it is no disk, as a loop device is not.
func disksUnder(device string) (disks []string) {
	device, err := filepath.EvalSymlinks(device)
	if err != nil {
		return nil
	}
	if _, err := os.Stat(filepath.Join(device, "partition")); err == nil {
		device = filepath.Dir(device)
	}
	below, _ := filepath.Glob(filepath.Join(device, "slaves", "*"))
	for _, part := range below {
		found := disksUnder(part)
		if found == nil {
			return nil
		}
		disks = append(disks, found...)
	}
	if _, err := os.Stat(filepath.Join(device, "device")); err == nil && disks == nil {
		return []string{filepath.Base(device)}
	}
	return disks
}

//go:build linux

package linux

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/kubeconf"
)

const dataPartition = "/var/lib/muster"

// KeptFstab has those lines of fstab that a reinstall carries into the new system. Its directory is the installer's.
const KeptFstab = dataPartition + "/host/fstab"

// mountsOfOtherDisks returns the directories on other disks than the system's that a reinstall mounts again. It returns none if it cannot tell.
func mountsOfOtherDisks() []string {
	mounts, _ := mountinfo.GetMounts(nil)
	return keepMounts(onOtherDisks(mounts, "/sys"), "/etc/fstab", KeptFstab)
}

// keepMounts copies the lines for some directories, and returns those that have one.
func keepMounts(dirs []string, fstab, kept string) []string {
	content, err := os.ReadFile(fstab)
	if _, notInstalled := os.Stat(filepath.Dir(kept)); err != nil || notInstalled != nil {
		return nil
	}
	lines, targets := FstabLines(content, func(target string) bool { return slices.Contains(dirs, target) })
	wanted := strings.Join(lines, "\n")
	if old, _ := os.ReadFile(kept); string(old) != wanted && durable.Write(kept, []byte(wanted), 0o600) != nil {
		return nil
	}
	return targets
}

// plainPath needs no quoting in fstab or in a unit.
var plainPath = regexp.MustCompile(`^(/[\w.+-]+)+$`)

// FstabLines returns the lines whose mount point is plain and wanted, and those mount points.
func FstabLines(fstab []byte, wanted func(target string) bool) (lines, targets []string) {
	for line := range strings.Lines(string(fstab)) {
		fields := strings.Fields(line)
		if len(fields) < 3 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		if target := filepath.Clean(fields[1]); plainPath.MatchString(target) && wanted(target) {
			lines, targets = append(lines, strings.Join(fields, " ")), append(targets, target)
		}
	}
	return lines, targets
}

// onOtherDisks returns the directories that lie wholly and directly on a disk other than the system's.
// LVM, RAID and encryption do not count, since a new system may lack their programs and has lost their settings.
func onOtherDisks(mounts []*mountinfo.Info, sys string) (dirs []string) {
	diskUnder := func(m *mountinfo.Info) string {
		if m.Major == 0 && strings.HasPrefix(m.Source, "/dev/") {
			// Btrfs has no device number of its own.
			return diskOf(filepath.Join(sys, "class/block", filepath.Base(m.Source)))
		}
		return diskOf(fmt.Sprintf("%s/dev/block/%d:%d", sys, m.Major, m.Minor))
	}
	// The root may be on LVM, but the data partition is always a plain one of the system's disk.
	var system string
	for _, m := range mounts {
		if m.Mountpoint == dataPartition {
			system = diskUnder(m)
		}
	}
	for _, m := range mounts {
		if strings.HasPrefix(m.Mountpoint, kubeconf.KubeletDir+"/") {
			continue
		}
		if disk := diskUnder(m); system != "" && disk != "" && disk != system {
			dirs = append(dirs, m.Mountpoint)
		} else {
			// Mounts are listed in the order in which they were made. This one covers a part of any earlier one above it.
			dirs = slices.DeleteFunc(dirs, func(dir string) bool { return strings.HasPrefix(m.Mountpoint+"/", dir+"/") })
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// diskOf returns the disk that a block device of sysfs is, or is a partition of. A virtual device has none.
func diskOf(device string) string {
	device, err := filepath.EvalSymlinks(device)
	if err != nil {
		return ""
	}
	if _, err := os.Stat(filepath.Join(device, "partition")); err == nil {
		device = filepath.Dir(device)
	}
	if _, err := os.Stat(filepath.Join(device, "device")); err != nil {
		return ""
	}
	return filepath.Base(device)
}

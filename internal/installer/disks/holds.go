//go:build linux

package disks

import (
	"context"
	"os"
	"slices"
	"strings"
)

// signatures puts libblkid's names into words.
var signatures = map[string]string{
	"gpt": "a partition table", "PMBR": "a partition table", "dos": "a partition table",
	"LVM2_member": "an LVM volume", "ceph_bluestore": "a Ceph OSD", "zfs_member": "a ZFS pool's label",
	"crypto_LUKS": "a LUKS volume", "swap": "swap space",
}

// Holds says what is on a disk, or returns "" for a blank one. It writes nothing.
func Holds(ctx context.Context, path string) (string, error) {
	d, err := open(path, os.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer d.Close()
	// Without --all or --offset, wipefs only lists. Unlike blkid, it goes on after the first signature.
	listing, err := run(ctx, "", "wipefs", "--no-act", "--noheadings", "--output", "TYPE,USAGE", path)
	if err != nil {
		return "", err
	}
	var found []string
	for line := range strings.Lines(string(listing)) {
		if what := describe(line); !slices.Contains(found, what) {
			found = append(found, what)
		}
	}
	if len(found) > 0 {
		return strings.Join(found, " and "), nil
	}
	for _, end := range d.ends() {
		content, err := d.read(end)
		if err != nil {
			return "", err
		}
		// Flash that was never written may read as ones.
		if !isAll(content, 0) && !isAll(content, 0xff) {
			return "unknown data", nil
		}
	}
	return "", nil
}

func describe(line string) string {
	name, usage, _ := strings.Cut(strings.TrimSpace(line), " ")
	switch {
	case signatures[name] != "":
		return signatures[name]
	case strings.HasSuffix(name, "raid_member"):
		return "a RAID member"
	case strings.TrimSpace(usage) == "filesystem":
		return "a file system (" + name + ")"
	}
	return "a signature of " + name
}

package installer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/text"
)

const (
	mib = 1 << 20
	gib = 1 << 30
	// The system gets a quarter of its disk: at most mostForSystem, and at least the image and roomToGrow.
	mostForSystem = 64 * gib
	roomToGrow    = 2 * gib
	leastForData  = 2 * gib
)

// chooseDisk never guesses. A disk that Muster has taken before stays the system's unless a hint rules it out.
func chooseDisk(local []api.Disk, order protocol.InstallOrder) (api.Disk, protocol.InstallTarget, error) {
	refuse := func(format string, args ...any) (api.Disk, protocol.InstallTarget, error) {
		return api.Disk{}, protocol.InstallTarget{}, fmt.Errorf(format, args...)
	}
	candidates := slices.DeleteFunc(slices.Clone(local), func(d api.Disk) bool { return !order.KeepData && !order.Hint.Matches(d) })
	taken := slices.DeleteFunc(slices.Clone(candidates), func(d api.Disk) bool { return order.Target == nil || d.ID() != order.Target.Disk })
	if len(taken) > 0 || order.KeepData {
		candidates = taken
	}
	switch {
	case len(candidates) == 0 && order.KeepData:
		return refuse("the system's disk is not among the machine's, which are %s. Put it back, or have the host replaced", describeAll(local))
	case len(candidates) == 0:
		return refuse("spec.os.disk matches none of the local disks, which are %s. Correct it", describeAll(local))
	case len(candidates) > 1:
		return refuse("%d disks could take the system: %s. Name one in spec.os.disk, by its serial", len(candidates), describeAll(candidates))
	}
	disk, image := candidates[0], order.Image
	target := protocol.InstallTarget{Disk: disk.ID(), DataOffset: max(min(disk.Size.Value()/4, mostForSystem), image.RawSize+roomToGrow) / mib * mib}
	if order.KeepData {
		target = *order.Target
	}
	switch {
	case target.Disk == "":
		return refuse("disk %s has no serial number, WWN or path, so it could not be found again. Give it one, or name another in spec.os.disk", describe(disk))
	case disk.SectorSize != image.SectorSize:
		return refuse("the image is for sectors of %d bytes, and disk %s has %d. Install an image that was made for those", image.SectorSize, describe(disk), disk.SectorSize)
	case image.RawSize > target.DataOffset:
		return refuse("the image takes %s, and only %s lie before the data partition. Use a smaller image, or have the host replaced", size(image.RawSize), size(target.DataOffset))
	case target.DataOffset+leastForData > disk.Size.Value():
		return refuse("disk %s is too small: this image needs %s. Name another in spec.os.disk", describe(disk), size(target.DataOffset+leastForData))
	}
	return disk, target, nil
}

// nameOf prefers what is printed on the disk.
func nameOf(disk api.Disk) string { return cmp.Or(disk.Serial, disk.ID(), disk.Name) }

func describe(disk api.Disk) string {
	return fmt.Sprintf("%s (%s, %s)", nameOf(disk), cmp.Or(disk.Model, disk.Name), size(disk.Size.Value()))
}

func describeAll(disks []api.Disk) string {
	var all []string
	for _, disk := range disks {
		all = append(all, describe(disk))
	}
	return text.List(all)
}

func size(bytes int64) string { return fmt.Sprintf("%.1f GiB", float64(bytes)/gib) }

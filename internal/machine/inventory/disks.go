package inventory

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster/muster/api"
)

var (
	// notDisks have a device behind them, and are still no whole disk.
	notDisks = regexp.MustCompile(`^((sr|scd|fd|mtdblock|ubiblock)\d|mmcblk\d+(boot|rpmb|gp))`)
	// networkDisks are named for their drivers: Ceph, NBD, DRBD, RDMA, ATA over Ethernet, PowerFlex, and those in user space.
	networkDisks = regexp.MustCompile(`^((rbd|nbd|drbd|rnbd|ublkb)\d|etherd|scini)`)
)

// Disks returns the whole disks of the machine whose sysfs is at root/sys, by name. No two have the same ID, unless it is empty.
func Disks(root string) ([]api.Disk, error) {
	blocks, err := node(root).at("sys/block").children()
	if err != nil {
		return nil, fmt.Errorf("listing the disks: %w", err)
	}
	var disks []api.Disk
	for _, block := range blocks {
		if disk, ok := readDisk(node(root), block); ok {
			disks = append(disks, disk)
		}
	}
	disks = tellApart(joinPaths(disks))
	slices.SortFunc(disks, func(a, b api.Disk) int {
		return cmp.Or(cmp.Compare(a.Name[0], b.Name[0]), cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	return disks, nil
}

func readDisk(root, block node) (disk api.Disk, ok bool) {
	// The kernel counts in 512 bytes, whatever the sector size.
	size, lineage, device := block.number("size")*512, block.lineage(), block.at("device")
	if size <= 0 || len(lineage) == 0 || block.number("hidden") == 1 || notDisks.MatchString(block.name()) {
		return disk, false
	}
	disk = api.Disk{
		Name: block.name(), Size: *resource.NewQuantity(size, resource.BinarySI), SectorSize: int32(block.number("queue/logical_block_size")),
		Rotational: block.number("queue/rotational") == 1, Removable: block.number("removable") == 1,
	}
	switch {
	case networkDisks.MatchString(disk.Name):
		disk.Remote = true
	case strings.HasPrefix(disk.Name, "nvme"):
		lineage = describeNVMe(&disk, block)
	case lineage[0].name() == "virtual" || !block.has("device"):
		return disk, false
	case slices.ContainsFunc(lineage, named(scsiDevice)):
		if !isSCSIDisk(device) {
			return disk, false
		}
		describeSCSI(&disk, root, device, lineage)
	case strings.HasPrefix(disk.Name, "mmcblk"):
		disk.Serial, disk.Model, disk.Removable = device.text("serial"), device.text("name"), device.text("type") != "MMC"
	default:
		disk.Serial, disk.Model = block.text("serial"), device.text("model")
	}
	disk.Serial = Meant(disk.Serial)
	if disk.Removable = disk.Removable || slices.ContainsFunc(lineage, isExternalPort); !disk.Remote {
		disk.Path = pathOf(block, lineage)
	}
	return disk, true
}

var externalBus = regexp.MustCompile(`^(usb|fw)\d+$`)

// isExternalPort is true of USB, by which BMCs attach their virtual disks too, of FireWire and of Thunderbolt.
func isExternalPort(n node) bool {
	return externalBus.MatchString(n.name()) || pciAddress.MatchString(n.name()) && n.text("removable") == "removable"
}

func named(pattern *regexp.Regexp) func(node) bool {
	return func(n node) bool { return pattern.MatchString(n.name()) }
}

var worldWideName = regexp.MustCompile(`^(naa|eui|uuid)\.[0-9a-f-]*[1-9a-f][0-9a-f-]*$`)

// wwnOf passes over the names that the kernel makes up from a model and a serial number.
func wwnOf(wwid string) string { return worldWideName.FindString(strings.ToLower(wwid)) }

// joinPaths lists a disk once that is reached by several paths. Such a disk is in an enclosure or an array, which other machines may use too.
func joinPaths(disks []api.Disk) (joined []api.Disk) {
	for _, disk := range disks {
		i := slices.IndexFunc(joined, func(other api.Disk) bool {
			return disk.WWN != "" && disk.WWN == other.WWN && disk.Serial == other.Serial && !disk.Removable && !other.Removable
		})
		if i < 0 {
			joined = append(joined, disk)
		} else {
			joined[i].Remote, joined[i].Path = true, ""
		}
	}
	return joined
}

// tellApart drops an ID that disks share, as cheap drives and the namespaces of one drive do, so that the next one counts.
// A local disk never loses its ID to one that is attached for a while.
func tellApart(disks []api.Disk) []api.Disk {
	for range 3 {
		before := slices.Clone(disks)
		for i, disk := range before {
			shared := slices.ContainsFunc(before, func(other api.Disk) bool {
				return other.Name != disk.Name && other.ID() == disk.ID() && (other.IsLocal() || !disk.IsLocal())
			})
			switch {
			case !shared:
			case disk.WWN != "":
				disks[i].WWN = ""
			case disk.Serial != "":
				disks[i].Serial = ""
			default:
				disks[i].Path = ""
			}
		}
	}
	return disks
}

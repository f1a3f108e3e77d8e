package importer

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster/muster/api"
)

var (
	deviceByWWN = regexp.MustCompile(`^/dev/disk/by-id/(?:wwn-(0x[0-9a-f]+)|nvme-(eui\.[0-9a-f]+))$`)
	// halfWWN is the part that a RAID controller's volumes may have in common. Sysfs has only the whole.
	halfWWN = regexp.MustCompile(`^(0x)?6[[:xdigit:]]{15}$`)
)

const looser = "Without it the hint is looser: set spec.os.disk to the disk's serial number. Muster installs only where exactly one disk fits"

// setDevice takes a name in /dev only if that has the disk's WWN in it.
func (r *reader) setDevice(m *machine, device value) {
	hint := &m.host.Spec.OS.Disk
	switch found := deviceByWWN.FindStringSubmatch(device.text); {
	case found != nil && hint.WWN == "":
		hint.WWN = found[1] + found[2]
	case device.text == "":
	case hint.Serial != "" || hint.WWN != "":
		r.reject(device, "is not needed beside a serial number or a WWN")
	default:
		r.reject(device, "may be another disk after a reboot. %s", looser)
	}
}

// readRootDeviceHints uses what inspection found to name a disk that Metal3 picks in a way that Muster has not.
func (r *reader) readRootDeviceHints(m *machine, hints, storage node) {
	hint := &m.host.Spec.OS.Disk
	hint.Serial, hint.Model = hints.get("serialNumber").text(), hints.get("model").text()
	if gibibytes := hints.get("minSizeGigabytes").number(); gibibytes > 0 {
		hint.MinSize = new(api.Capped(*resource.NewQuantity(int64(gibibytes)<<30, resource.BinarySI)))
	}
	hint.Rotational = hints.get("rotational").optionalFlag()
	wwn, extension := hints.get("wwn"), hints.get("wwnVendorExtension")
	foreign := []node{hints.get("hctl"), hints.get("vendor")}
	switch hint.WWN = hints.get("wwnWithExtension").text(); {
	case hint.WWN != "":
		wwn.skip()
		extension.skip()
	case wwn.text() == "" || halfWWN.MatchString(wwn.text()) && extension.text() == "":
		foreign = append(foreign, wwn, extension)
	default:
		hint.WWN = wwn.text() + strings.TrimPrefix(extension.text(), "0x")
	}
	foreign = slices.DeleteFunc(foreign, func(n node) bool { return n.text() == "" })
	device := hints.get("deviceName")
	if hint.Serial == "" && hint.WWN == "" && !deviceByWWN.MatchString(device.text()) && (len(foreign) > 0 || device.text() != "") {
		if disk, found := onlyInspectedDisk(hints, *hint, storage); found {
			if hint.WWN = disk.WWN; disk.WWN == "" {
				hint.Serial = disk.Serial
			}
			r.warn(hints.at(), "BareMetalHost %s is narrowed to the WWN or serial number of the one disk in %s that fits it; check that this is still the system's disk", hints.path, storage.path)
			return
		}
	}
	r.setDevice(m, device.value())
	for _, n := range foreign {
		if hint.Serial != "" || hint.WWN != "" {
			r.reject(n.value(), "is not needed beside a serial number or a WWN")
		} else {
			r.reject(n.value(), "is no hint that Muster has. %s", looser)
		}
	}
}

func onlyInspectedDisk(hints node, hint api.DiskHint, storage node) (only api.Disk, found bool) {
	for _, item := range storage.items() {
		size, _ := api.ParseQuantity(item.get("sizeBytes").text())
		disk := api.Disk{Serial: item.get("serialNumber").text(), Model: item.get("model").text(), Size: size, Rotational: item.get("rotational").flag()}
		if wwn := cmp.Or(item.get("wwnWithExtension").text(), item.get("wwn").text()); !halfWWN.MatchString(wwn) && !strings.HasPrefix(wwn, "nvme.") {
			disk.WWN = wwn
		}
		names := []string{"", item.get("name").text()}
		for _, name := range item.get("alternateNames").items() {
			names = append(names, name.text())
		}
		differs := func(key string) bool {
			return hints.get(key).text() != "" && hints.get(key).text() != item.get(key).text()
		}
		if !hint.Matches(disk) || !slices.Contains(names, hints.get("deviceName").text()) || slices.ContainsFunc([]string{"hctl", "wwn", "wwnVendorExtension"}, differs) ||
			!strings.Contains(item.get("vendor").text(), hints.get("vendor").text()) {
			continue
		}
		if found {
			return only, false
		}
		only, found = disk, true
	}
	return only, only.ID() != ""
}

package inventory

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/api"
)

const nvidia, amd, intel = 0x10de, 0x1002, 0x8086

// acceleratorVendors end up in labels, so a name is never changed.
var acceleratorVendors = map[int64]string{nvidia: "NVIDIA", amd: "AMD", intel: "Intel", 0x1da3: "Habana", 0x10ee: "Xilinx", 0x1e52: "Tenstorrent"}

// accelerators returns the most numerous first. A model is its PCI ID: a database of names would differ from one system to the next.
func accelerators(root node) (found []api.Accelerator) {
	devices, _ := root.at("sys/bus/pci/devices").children()
	for _, device := range devices {
		if !isAccelerator(device) {
			continue
		}
		vendor := device.number("vendor")
		kind := api.Accelerator{Vendor: cmp.Or(acceleratorVendors[vendor], fmt.Sprintf("%04x", vendor)), Model: fmt.Sprintf("%04x", device.number("device"))}
		i := slices.IndexFunc(found, func(a api.Accelerator) bool { return a.Vendor == kind.Vendor && a.Model == kind.Model })
		if i < 0 {
			i, found = len(found), append(found, kind)
		}
		found[i].Count++
	}
	slices.SortStableFunc(found, func(a, b api.Accelerator) int { return cmp.Compare(b.Count, a.Count) })
	return found
}

func isAccelerator(device node) bool {
	const vga, threeD, otherDisplay, processing = 0x0300, 0x0302, 0x0380, 0x1200
	// These two draw the console of old servers.
	const rageXL, es1000 = 0x4752, 0x515e
	switch class := device.number("class") >> 8; class {
	case threeD, processing:
		return !device.has("physfn")
	case vga, otherDisplay:
		vendor, model := device.number("vendor"), device.number("device")
		inProcessor := strings.HasPrefix(device.name(), "0000:00:")
		return !device.has("physfn") && (vendor == nvidia || vendor == amd && model != rageXL && model != es1000 || vendor == intel && !inProcessor)
	}
	return false
}

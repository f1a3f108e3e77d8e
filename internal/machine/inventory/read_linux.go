package inventory

import (
	"cmp"
	"fmt"
	"runtime"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster/muster/api"
)

// Read returns the hardware of the machine that has root/sys and root/proc; root is "/" but in tests. A Listener adds the cards' neighbours.
// If the disks cannot be listed, the other facts come with the error.
func Read(root string) (api.HostFacts, error) {
	top := node(root)
	dmi, tree := top.at("sys/class/dmi/id"), top.at("sys/firmware/devicetree/base")
	disks, err := Disks(root)
	return api.HostFacts{
		Architecture: runtime.GOARCH,
		CPU:          *resource.NewQuantity(processors(top), resource.DecimalSI),
		Memory:       *resource.NewQuantity(memory(top)>>20<<20, resource.BinarySI),
		// A machine that was put together from parts has only its board's names.
		Vendor: cmp.Or(Meant(dmi.text("sys_vendor")), Meant(dmi.text("board_vendor"))),
		Model:  cmp.Or(Meant(dmi.text("product_name")), Meant(dmi.text("board_name")), tree.text("model")),
		Serial: cmp.Or(Meant(dmi.text("product_serial")), Meant(dmi.text("board_serial")), Meant(tree.text("serial-number"))),
		Disks:  disks, NICs: NICs(root), Accelerators: accelerators(top),
	}, err
}

// processors counts a list such as 0-3,8.
func processors(root node) (count int64) {
	for span := range strings.SplitSeq(strings.TrimSpace(string(root.bytes("sys/devices/system/cpu/online"))), ",") {
		var first, last int64
		switch read, _ := fmt.Sscanf(span, "%d-%d", &first, &last); read {
		case 1:
			count++
		case 2:
			count += last - first + 1
		}
	}
	return count
}

func memory(root node) int64 {
	var kibibytes int64
	_, _ = fmt.Sscanf(string(root.bytes("proc/meminfo")), "MemTotal: %d", &kibibytes)
	return kibibytes << 10
}

//go:build linux

package linux

import (
	"slices"

	"github.com/vishvananda/netlink"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/machine/inventory"
)

// inventory leaves out remote disks, which come and go with pods' volumes.
func (h *Host) inventory() api.HostFacts {
	if links, _ := netlink.LinkList(); !slices.ContainsFunc(links, isCard) {
		// A host made of namespaces sees the sysfs of a machine that is not its own.
		return api.HostFacts{}
	}
	facts, _ := inventory.Read("/")
	facts.Disks = slices.DeleteFunc(facts.Disks, func(disk api.Disk) bool { return disk.Remote })
	h.lldp.Describe(facts.NICs)
	return facts
}

func isCard(link netlink.Link) bool {
	return link.Type() == "device" && link.Attrs().EncapType != "loopback" || link.Type() == "ipoib"
}

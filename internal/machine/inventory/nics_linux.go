package inventory

import (
	"cmp"
	"math"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
)

// NICs returns the physical Ethernet cards of the machine whose sysfs is at root/sys, by name.
func NICs(root string) (nics []api.NIC) {
	links, _ := node(root).at("sys/class/net").children()
	for _, link := range links {
		if link.number("type") != unix.ARPHRD_ETHER || !link.has("device") || link.has("device/physfn") || link.has("phy80211") {
			continue
		}
		nic := api.NIC{Name: link.name(), MAC: permanentMAC(link)}
		// A driver that does not know says -1, as 16 or 32 bits.
		if speed := link.number("speed"); speed > 0 && speed != math.MaxUint16 && speed < math.MaxInt32 {
			nic.SpeedMbps = int32(speed)
		}
		if nic.MAC != "" && !slices.ContainsFunc(nics, func(other api.NIC) bool { return other.MAC == nic.MAC }) {
			nics = append(nics, nic)
		}
	}
	return nics
}

// permanentMAC is empty for a card whose address is made up at each boot.
func permanentMAC(link node) string {
	const burnedIn, random = "0", "1"
	address := link.text("address")
	switch link.text("addr_assign_type") {
	case burnedIn:
		return api.CanonicalMAC(cmp.Or(link.text("bonding_slave/perm_hwaddr"), address))
	case random:
		return ""
	}
	// Sysfs has the first address only of a card in a bond. The kernel's answer counts if it is about the same card.
	if live, err := netlink.LinkByName(link.name()); err == nil && live.Attrs().HardwareAddr.String() == address && len(live.Attrs().PermHWAddr) > 0 {
		return api.CanonicalMAC(live.Attrs().PermHWAddr.String())
	}
	return api.CanonicalMAC(link.text("bonding_slave/perm_hwaddr"))
}

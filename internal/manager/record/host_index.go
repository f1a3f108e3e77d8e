package record

import (
	"net/netip"

	"go4.org/netipx"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/machine/bmcaddr"
	"github.com/muster/muster/internal/manager/store"
)

var hostsByBMC = indexBy(func(host *api.Host) []string {
	if bmc, ok := bmcOf(host); ok {
		return []string{bmc.Host + " " + bmc.System + " "}
	}
	return nil
})

func bmcOf(host *api.Host) (bmcaddr.Address, bool) {
	if host.Spec.BMC == nil {
		return bmcaddr.Address{}, false
	}
	address, err := bmcaddr.Parse(host.Spec.BMC.Address)
	return address, err == nil
}

// OtherHostAt returns the name of another Host with the same spec.address, or "".
func OtherHostAt(view store.View, host *api.Host) string {
	address, err := netip.ParseAddr(host.Spec.Address)
	if err != nil {
		return ""
	}
	for _, name := range HostsWithin(view, netipx.IPRangeFrom(address, address)) {
		if other, _ := netip.ParseAddr(Hosts.Get(view, name).Spec.Address); other == address && name != host.Name {
			return name
		}
	}
	return ""
}

// OtherHostWithBMC returns the name of another Host whose BMC address controls the same machine, or "".
func OtherHostWithBMC(view store.View, host *api.Host) string {
	bmc, ok := bmcOf(host)
	if !ok {
		return ""
	}
	// One service may stand for thousands of systems, so look only at this system and at entries that name none.
	prefixes := []string{bmc.Host + " "}
	if bmc.System != "" {
		prefixes = []string{bmc.Host + "  ", bmc.Host + " " + bmc.System + " "}
	}
	for _, prefix := range prefixes {
		for entry := range view.Lookup(hostsByBMC, prefix, prefix+afterAll) {
			if other, _ := bmcOf(Hosts.Get(view, entry.Key)); entry.Key != host.Name && bmc.SameMachine(other) {
				return entry.Key
			}
		}
	}
	return ""
}

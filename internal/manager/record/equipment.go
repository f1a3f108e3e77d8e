package record

import (
	"iter"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// Equipment is an address that the site itself needs, besides those of AddressesOf.
type Equipment struct {
	Address netip.Addr
	What    Device
	// Source is the object that tells of it, such as "host h1".
	Source string
}

// Device is a sort of equipment, as a message names it.
type Device string

// The devices.
const (
	Router   Device = "a router"
	Manager  Device = "a manager"
	Resolver Device = "a resolver"
	BMC      Device = "a BMC"
	Machine  Device = "a host"
)

// EquipmentOf returns what a Host tells of, each address once. A BMC that has only a name is not among it.
func EquipmentOf(host *api.Host) []Equipment {
	var all []Equipment
	add := func(what Device, texts ...string) {
		for _, text := range texts {
			address, err := netip.ParseAddr(text)
			address = address.Unmap().WithZone("")
			if err == nil && !slices.ContainsFunc(all, func(e Equipment) bool { return e.Address == address }) {
				all = append(all, Equipment{Address: address, What: what, Source: "host " + host.Name})
			}
		}
	}
	add(Router, host.Status.Network.Routers...)
	add(Manager, host.Status.Network.Managers...)
	add(Resolver, host.Status.Network.Resolvers...)
	add(Machine, host.Status.Network.OtherAddresses...)
	if bmc, ok := bmcOf(host); ok {
		add(BMC, bmc.Host)
	}
	return all
}

var hostsByEquipment = indexBy(func(host *api.Host) (keys []string) {
	for _, equipment := range EquipmentOf(host) {
		keys = append(keys, sortable(equipment.Address)+string(equipment.What))
	}
	return keys
})

// EquipmentWithin yields, in address order, the equipment in a range that Hosts tell of. Each address comes once.
func EquipmentWithin(view store.View, within netipx.IPRange) iter.Seq[Equipment] {
	return func(yield func(Equipment) bool) {
		first, last := sortable(within.From()), sortable(within.To())+afterAll
		for more := true; more; {
			more = false
			for entry := range view.Lookup(hostsByEquipment, first, last) {
				address := fromSortable(entry.Indexed)
				more = yield(Equipment{Address: address, What: Device(entry.Indexed[len(sortable(address)):]), Source: "host " + entry.Key})
				// Thousands of hosts may name one router, so the next search starts after all of them.
				first = sortable(address) + afterAll
				break
			}
		}
	}
}

// ManagerAddresses returns, in address order, the IP addresses that the running managers advertise.
// Those of a manager that is down, or that advertises a name, are known from its hosts.
func ManagerAddresses(view store.View) (all []Equipment) {
	for member := range Members.All(view) {
		if at, err := netip.ParseAddrPort(member.Status.Address); err == nil {
			all = append(all, Equipment{Address: at.Addr().Unmap().WithZone(""), What: Manager, Source: "member " + member.Name})
		}
	}
	slices.SortFunc(all, func(a, b Equipment) int { return a.Address.Compare(b.Address) })
	return all
}

package addressing

import (
	"fmt"
	"iter"
	"slices"

	"go4.org/netipx"

	"github.com/muster/muster/internal/ipam"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// occupants yields, in address order, the machines of one sort that have an address in a range.
type occupants func(within netipx.IPRange) iter.Seq[record.Equipment]

// machines are all that no cluster's address may be: hosts, their BMCs, routers, resolvers and managers.
func machines(view store.View) []occupants {
	hosts := func(within netipx.IPRange) iter.Seq[record.Equipment] {
		return func(yield func(record.Equipment) bool) {
			for address, host := range record.HostsWithin(view, within) {
				if !yield(record.Equipment{Address: address, What: record.Machine, Source: "host " + host}) {
					return
				}
			}
		}
	}
	equipment := func(within netipx.IPRange) iter.Seq[record.Equipment] { return record.EquipmentWithin(view, within) }
	advertised := record.ManagerAddresses(view)
	managers := func(within netipx.IPRange) iter.Seq[record.Equipment] {
		return slices.Values(slices.DeleteFunc(slices.Clone(advertised), func(e record.Equipment) bool { return !within.Contains(e.Address) }))
	}
	return []occupants{hosts, equipment, managers}
}

func (o occupants) addresses(within netipx.IPRange) iter.Seq[netipx.IPRange] {
	return func(yield func(netipx.IPRange) bool) {
		for found := range o(within) {
			if !yield(netipx.IPRangeFrom(found.Address, found.Address)) {
				return
			}
		}
	}
}

// holdings are what no cut may touch: the clusters' site-wide ranges, the machines' addresses, and what a restore has lost.
func holdings(view store.View) []ipam.Holdings {
	all := []ipam.Holdings{reported(view), func(within netipx.IPRange) iter.Seq[netipx.IPRange] { return record.HeldAddresses(view, within) }}
	for _, sort := range machines(view) {
		all = append(all, sort.addresses)
	}
	return all
}

// machinesIn describes the first few machines in a range, or returns "". A tenant is not told which hosts they are.
func (r *request) machinesIn(within netipx.IPRange) string {
	const enough = 4
	var found []string
	for _, sort := range machines(r.view) {
		count := 0
		for machine := range sort(within) {
			if count++; count > enough {
				found = append(found, "more")
				break
			}
			switch {
			case r.tenant != nil:
				found = append(found, fmt.Sprintf("%s (%s)", machine.What, machine.Address))
			case machine.What == record.Machine:
				found = append(found, fmt.Sprintf("%s (%s)", machine.Source, machine.Address))
			default:
				found = append(found, fmt.Sprintf("%s (%s, known from %s)", machine.What, machine.Address, machine.Source))
			}
		}
	}
	return text.List(found)
}

// otherRange says how a new cluster gets another range than the default.
func (r *request) otherRange(p purpose) string {
	if r.tenant != nil {
		return fmt.Sprintf("Have an administrator give Tenant %q a Pool with use: %s", r.tenant.Name, p.use)
	}
	return fmt.Sprintf("Pin another in %s, or add a Pool with use: %s", p.field, p.use)
}

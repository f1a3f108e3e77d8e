package record

import (
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

var (
	hostsByCard      = indexBy(NamedCards)
	identitiesByCard = indexBy(func(i *Identity) []string { return slices.Compact(slices.Sorted(slices.Values(i.Hardware.MACs))) })
)

// NamedCards returns the MACs in a Host's spec, in canonical form and each once. The one to boot by is first.
func NamedCards(host *api.Host) (macs []string) {
	named := unlessEmpty(host.Spec.Boot.MAC)
	if bond := host.Spec.Network.Bond; bond != nil {
		named = append(named, bond.MACs...)
	}
	for _, text := range named {
		if mac := api.CanonicalMAC(text); !slices.Contains(macs, mac) {
			macs = append(macs, mac)
		}
	}
	return macs
}

// HostsNaming returns the Hosts whose spec has a card.
func HostsNaming(view store.View, mac string) []string {
	return slices.Collect(indexed(view, hostsByCard, mac))
}

// HostsWithCard returns the hosts that have a card: by their spec, by their enrolment, or by their BMC's word.
func HostsWithCard(view store.View, mac string) []string {
	hosts := slices.AppendSeq(HostsNaming(view, mac), indexed(view, identitiesByCard, mac))
	hosts = slices.AppendSeq(hosts, indexed(view, installsByHandle, mac))
	return slices.Compact(slices.Sorted(slices.Values(hosts)))
}

// OtherHostWithCards returns another host, not a discovered one, that has all of some cards, or "".
// Having one proves nothing: BMCs add a card whose MAC is the same in every machine.
func OtherHostWithCards(view store.View, host string, macs []string) string {
	if len(macs) == 0 {
		return ""
	}
	others := slices.DeleteFunc(HostsWithCard(view, macs[0]), func(name string) bool { return name == host || EditInstall(view, name).Discovered })
	for _, mac := range macs[1:] {
		if len(others) > 0 {
			have := HostsWithCard(view, mac)
			others = slices.DeleteFunc(others, func(name string) bool { return !slices.Contains(have, name) })
		}
	}
	if len(others) == 0 {
		return ""
	}
	return others[0]
}

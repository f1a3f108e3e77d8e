package fabric

import (
	"net/netip"
	"strings"
	"testing"
)

func TestNoAddressIsGivenTwice(t *testing.T) {
	for _, hosts := range []int{1, 5, 55, 56, 100, 122, 123, 189, 190, 1000, 15000} {
		for _, racks := range []int{1, 3, 4, 250} {
			for _, routed := range []bool{false, true} {
				layout := Layout{Hosts: hosts, Racks: racks, Routed: routed}
				layout.Subnet = layout.DefaultSubnet()
				checkLayout(t, layout)
			}
		}
	}
}

func checkLayout(t *testing.T, layout Layout) {
	taken := map[netip.Addr]bool{}
	take := func(address netip.Addr) {
		if taken[address] || address.Is4() && !layout.Subnet.Contains(address.Next()) {
			t.Fatalf("%+v: %s is taken, or not inside the subnet", layout, address)
		}
		taken[address] = true
	}
	ports := []Port{layout.Manager(1), layout.uplink()}
	for segment := range layout.segments() {
		ports = append(ports, layout.Router(segment))
	}
	for host := 1; host <= layout.Hosts; host++ {
		ports = append(ports, layout.Host(host))
	}
	for _, port := range ports {
		for family, address := range port.Addresses() {
			if take(address.Addr()); !address.Contains(layout.Router(port.Segment).Addresses()[family].Addr()) {
				t.Fatalf("%+v: %s cannot reach its router", layout, address)
			}
		}
	}
	before := len(taken)
	for _, text := range layout.Endpoints() {
		first, last, _ := strings.Cut(text, "-")
		for address := netip.MustParseAddr(first); address.Compare(netip.MustParseAddr(last)) <= 0; address = address.Next() {
			take(address)
		}
	}
	if endpoints := len(taken) - before; endpoints != layout.Hosts {
		t.Errorf("%+v: %d endpoints", layout, endpoints)
	}
}

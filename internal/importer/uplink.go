package importer

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/api"
)

// uplink is what any format says of a host's network, besides the address.
type uplink struct {
	prefix, gateway, vlan, bondMode value
	nameservers, bond               []value
}

// setUplink follows setAddress.
func (r *reader) setUplink(m *machine, u uplink) {
	network := &m.host.Spec.Network
	address, _ := netip.ParseAddr(m.host.Spec.Address)
	switch length, ok := prefixLength(u.prefix.text, address); {
	case u.prefix.text == "":
	case !address.IsValid():
		r.reject(u.prefix, "goes with a static address, and the host has none; it will ask by DHCP")
	case !ok:
		r.reject(u.prefix, "is not a prefix length, netmask or subnet of the host's address; the host will ask by DHCP")
	default:
		network.PrefixLength = int32(length)
	}
	if network.Gateway = u.gateway.text; network.Gateway != "" && (network.PrefixLength == 0 || !isValid(m)) {
		if network.Gateway = ""; network.PrefixLength == 0 {
			r.reject(u.gateway, "goes with a static address and its prefix length")
		} else {
			r.reject(u.gateway, "is not a router's address in %s", netip.PrefixFrom(address, int(network.PrefixLength)).Masked())
		}
	}
	for _, v := range u.nameservers {
		server, ok := parseAddress(v.text)
		switch {
		case v.text == "" || slices.Contains(network.Nameservers, server.String()):
		case !ok:
			r.reject(v, "is not an IP address")
		default:
			if network.Nameservers = append(network.Nameservers, server.String()); !isValid(m) {
				network.Nameservers = network.Nameservers[:len(network.Nameservers)-1]
				r.reject(v, "is one name server too many")
			}
		}
	}
	if tag, ok := wholeNumber(strings.TrimSpace(strings.TrimPrefix(strings.ToLower(u.vlan.text), "vlan"))); ok && tag <= 4094 {
		network.VLAN = int32(tag)
	} else if u.vlan.text != "" {
		r.reject(u.vlan, "is not one VLAN's tag, from 1 to 4094")
	}
	r.setBond(m, u)
}

// isValid asks the manager's own rules about the network.
func isValid(m *machine) bool {
	host := api.Host{Spec: api.HostSpec{Address: m.host.Spec.Address, Network: m.host.Spec.Network}}
	host.Name = "host"
	return len(host.Validate()) == 0
}

// wholeNumber also takes 24.0, as programs write a column of numbers with gaps.
func wholeNumber(text string) (int, bool) {
	if i := strings.IndexAny(text, ".,"); i >= 0 && len(text)-i <= 3 && strings.Trim(text[i+1:], "0") == "" {
		text = text[:i]
	}
	whole, err := strconv.ParseUint(text, 10, 16)
	return int(whole), err == nil
}

// prefixLength reads 24, /24, 255.255.255.0 or 10.0.0.0/24.
func prefixLength(text string, address netip.Addr) (length int, ok bool) {
	length, _ = wholeNumber(strings.TrimPrefix(text, "/"))
	if mask, err := netip.ParseAddr(text); err == nil && mask.BitLen() == address.BitLen() {
		length, _ = net.IPMask(mask.AsSlice()).Size()
	} else if subnet, err := netip.ParsePrefix(text); err == nil && subnet.Contains(address) {
		length = subnet.Bits()
	}
	return length, length > 0 && length <= address.BitLen()
}

// bondModes has the other names of the modes, in lower case and without punctuation. The numbers are the kernel's.
var bondModes = map[string]string{
	"0": "balance-rr", "1": "active-backup", "2": "balance-xor", "3": "broadcast", "4": "802.3ad", "5": "balance-tlb", "6": "balance-alb", "lacp": "802.3ad",
}

// setBond sets the whole bond or none: one with other cards or another mode than the switch expects would work only in part.
func (r *reader) setBond(m *machine, u uplink) {
	if len(u.bond) == 0 {
		if u.bondMode.text != "" {
			r.reject(u.bondMode, "comes without the MACs of the bond's cards")
		}
		return
	}
	bond := &api.Bond{Mode: bondModes[bare(u.bondMode.text)]}
	for _, mode := range api.BondModes() {
		if bare(mode) == bare(u.bondMode.text) {
			bond.Mode = mode
		}
	}
	if bond.Mode == "" && u.bondMode.text != "" {
		r.reject(u.bondMode, "is none of %s, so the host gets no bond", strings.Join(api.BondModes(), ", "))
		return
	}
	for _, card := range u.bond {
		bond.MACs = append(bond.MACs, r.mac(card))
	}
	if m.host.Spec.Network.Bond = bond; !isValid(m) {
		m.host.Spec.Network.Bond = nil
		r.warn(u.bond[0].at, "%s is dropped: a bond needs the MAC of each card once, and has at most 16; set spec.network.bond before installing the host", u.bond[0].field)
	}
}

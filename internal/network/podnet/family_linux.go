package podnet

import (
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/protocol"
)

// family is an IP family under the names that the kernel, nftables and iptables have for it.
type family struct {
	number   int
	nft      string
	iptables string
}

var (
	ipv4     = family{unix.AF_INET, "ip", "iptables"}
	ipv6     = family{unix.AF_INET6, "ip6", "ip6tables"}
	families = []family{ipv4, ipv6}
)

func familyOf(address netip.Addr) family {
	if address.Is4() {
		return ipv4
	}
	return ipv6
}

// pick returns the first prefix of this family, or an invalid one.
func (f family) pick(prefixes []netip.Prefix) netip.Prefix {
	for _, prefix := range prefixes {
		if familyOf(prefix.Addr()) == f {
			return prefix
		}
	}
	return netip.Prefix{}
}

// all returns the prefixes of this family.
func (f family) all(prefixes []netip.Prefix) []netip.Prefix {
	return slices.DeleteFunc(slices.Clone(prefixes), func(p netip.Prefix) bool { return familyOf(p.Addr()) != f })
}

// address returns a host's address of this family, or an invalid one.
func (f family) address(host protocol.Peer) netip.Addr { return f.pick(host.Addresses).Addr() }

func single(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }

func toIPNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}

func toAddr(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}

func toPrefix(network *net.IPNet) netip.Prefix {
	if network == nil {
		return netip.Prefix{}
	}
	bits, _ := network.Mask.Size()
	return netip.PrefixFrom(toAddr(network.IP), bits)
}

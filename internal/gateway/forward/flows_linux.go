package forward

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
)

// ForgetStale makes the kernel forget the flows that are Stale. Their next packet meets the rules as they are now.
func (r Rules) ForgetStale() error {
	for _, family := range []netlink.InetFamily{unix.AF_INET, unix.AF_INET6} {
		// Each listing walks the kernel's whole table, however few flows it has. A cluster's families never change.
		if len(r.Doors) > 0 && !slices.ContainsFunc(r.Doors, func(d Door) bool { return d.Address.Is4() == (family == unix.AF_INET) }) {
			continue
		}
		_, err := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, family, staleFlows{r})
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("forgetting connections to ports and backends that are gone: %w", err)
		}
	}
	return nil
}

type staleFlows struct{ Rules }

var protocols = map[uint8]api.Protocol{unix.IPPROTO_TCP: api.TCP, unix.IPPROTO_UDP: api.UDP}

func (s staleFlows) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	protocol, forwardable := protocols[flow.Forward.Protocol]
	tcp, _ := flow.ProtoInfo.(*netlink.ProtoInfoTCP)
	return forwardable && s.Stale(Flow{
		Protocol: protocol, Client: toAddr(flow.Forward.SrcIP), Forwarded: flow.Mark&s.mark() != 0,
		Opening: tcp != nil && tcp.State == nl.TCP_CONNTRACK_SYN_SENT,
		Dialled: netip.AddrPortFrom(toAddr(flow.Forward.DstIP), flow.Forward.DstPort),
		Backend: netip.AddrPortFrom(toAddr(flow.Reverse.SrcIP), flow.Reverse.SrcPort),
	})
}

func toAddr(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}

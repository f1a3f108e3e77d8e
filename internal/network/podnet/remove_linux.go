package podnet

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"

	"github.com/muster/muster/internal/protocol"
)

// Remove takes away all that Apply, the CNI plugins, the kubelet and kube-proxy left in the host's network,
// and nothing else. Those programs must have stopped. It needs no plan, and fails if anything stays.
// The kernel's settings are left to the caller.
func Remove() error { return standard.remove() }

func (d directories) remove() error {
	// The routes are the only record of the cluster's ranges, so they go after the connections.
	routes, err := listRoutes()
	if err != nil {
		return err
	}
	var pods, others []string
	for _, a := range d.attachments("") {
		if a.ofCluster() {
			pods = append(pods, a.ContainerID)
		} else {
			others = append(others, a.ContainerID)
		}
	}
	err = errors.Join(removePodLinks(), removeLink(Bridge), removeLink(Tunnel),
		removeDNSAddresses(), removeIptablesChains(pods), removeHostPortTables(others), removeTables())
	if err := errors.Join(err, forgetConnections(routes)); err != nil {
		return err
	}
	return errors.Join(d.removeFiles(), ensureRules(nil), ensureRoutes(nil))
}

func (d directories) removeFiles() error {
	errs := []error{os.RemoveAll(d.conflistPath()), os.RemoveAll(d.data), d.removeDropIns()}
	for _, a := range d.attachments("") {
		if a.ofCluster() {
			errs = append(errs, os.RemoveAll(a.path))
		}
	}
	return errors.Join(errs...)
}

func removePodLinks() error {
	bridge, err := findLink(Bridge)
	if bridge == nil {
		return err
	}
	all, err := dump(netlink.LinkList)
	errs := []error{err}
	for _, link := range all {
		if link.Attrs().MasterIndex != bridge.Attrs().Index || link.Type() != "veth" {
			continue
		}
		// The link may vanish by itself meanwhile, with its pod's namespace.
		if err := netlink.LinkDel(link); err != nil {
			if left, _ := findLink(link.Attrs().Name); left != nil {
				errs = append(errs, fmt.Errorf("removing the link %s: %w", link.Attrs().Name, err))
			}
		}
	}
	return errors.Join(errs...)
}

func dnsAddresses() (addresses []netip.Prefix) {
	for _, first := range []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()} {
		addresses = append(addresses, single(protocol.Network{PodCIDRs: []netip.Prefix{single(first)}}.DNSAddress()))
	}
	return addresses
}

func removeDNSAddresses() error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	have, err := addressesOf(loopback)
	errs := []error{err}
	for _, address := range dnsAddresses() {
		if slices.Contains(have, address) {
			errs = append(errs, netlink.AddrDel(loopback, &netlink.Addr{IPNet: toIPNet(address)}))
		}
	}
	return errors.Join(errs...)
}

func removeTables() error {
	conn := &nftables.Conn{}
	tables, err := conn.ListTables()
	if err != nil {
		return fmt.Errorf("listing nftables tables: %w", err)
	}
	for _, t := range tables {
		if t.Name == proxyTable || t.Name == tableName || t.Name == PolicyTable {
			conn.DelTable(t)
		}
	}
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("removing nftables tables: %w", err)
	}
	return nil
}

// flowsWithin matches connections that have an end in one of its ranges, before or after translation.
type flowsWithin []netip.Prefix

func (ranges flowsWithin) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	return slices.ContainsFunc(ranges, func(r netip.Prefix) bool {
		return r.Contains(toAddr(flow.Forward.SrcIP)) || r.Contains(toAddr(flow.Forward.DstIP)) || r.Contains(toAddr(flow.Reverse.SrcIP))
	})
}

// forgetConnections keeps an old translation from leading into the next tenant's pods.
func forgetConnections(routes []route) error {
	ranges := flowsWithin(dnsAddresses())
	for _, r := range routes {
		if !r.via.IsValid() {
			ranges = append(ranges, r.to)
		}
	}
	for _, f := range families {
		_, err := dump(func() ([]struct{}, error) {
			_, err := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, netlink.InetFamily(f.number), ranges)
			return nil, err
		})
		if err != nil {
			return fmt.Errorf("forgetting the cluster's connections: %w", err)
		}
	}
	return nil
}

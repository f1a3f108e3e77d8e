package podnet

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/network/nft"
	"github.com/muster/muster/internal/protocol"
)

// firewallOf returns the host's table. Each chain accepts by default and drops only what is aimed at the cluster,
// and an accept here does not overrule a drop in another table.
func firewallOf(l layout, uplink int) nft.Table {
	chains := []nft.Chain{guardPorts(l, uplink), translateSources(l)}
	chains = append(chains, leadToResolver(l)...)
	if !l.Network.OwnCNI {
		chains = append(chains, guardPods(l))
	}
	if !l.Network.OwnCNI && l.hasTunnels() {
		chains = append(chains, markPods())
	}
	return nft.Table{Name: tableName, Chains: chains}
}

var (
	clusterPorts = fmt.Sprintf("{ %d, %d, %d }", protocol.EtcdClientPort, protocol.EtcdPeerPort, protocol.KubeletPort)
	podLinks     = fmt.Sprintf("{ %q, %q }", Bridge, Tunnel)
)

// guardPorts has no exception for established connections, so a host that leaves the cluster loses them at once.
func guardPorts(l layout, uplink int) nft.Chain {
	c := nft.Chain{Name: "ports", Hook: "filter hook input priority filter"}
	c.Add(`iif "lo" accept`)
	// A gateway leads the jump host's port there.
	c.Add("tcp dport %d ct direction original ct status & dnat == 0 drop", protocol.JumpPort)
	dns := l.Network.DNSAddress()
	c.Add("iif %d %s daddr %s drop", uplink, familyOf(dns).nft, dns)
	for _, f := range families {
		if hosts := l.hosts(f); len(hosts) > 0 {
			c.Add("%s saddr %s accept", f.nft, nft.Set(hosts))
		}
	}
	for _, pods := range l.Network.PodCIDRs {
		c.Add("%s saddr %s tcp dport %d accept", familyOf(pods.Addr()).nft, pods.Masked(), protocol.KubeletPort)
	}
	c.Add("tcp dport %s drop", clusterPorts)
	c.Add("udp dport %d drop", VXLANPort)
	if l.Self.IsControlPlane() && l.Front != nil && l.Front.APIScope == api.ScopeSite {
		for _, f := range families {
			if admitted := nft.Ranges(f.all(slices.Concat(l.Front.SiteRanges, l.Network.PodCIDRs))); admitted != "" {
				c.Add("tcp dport %d %s saddr %s accept", l.Network.APIPort, f.nft, admitted)
			}
		}
		c.Add("tcp dport %d drop", l.Network.APIPort)
	}
	return c
}

// guardPods sees packets before their destination is translated. So a NodePort or a host port, which is dialled at
// the host's address, passes, and a Service's address is as closed to outsiders as a pod's.
func guardPods(l layout) nft.Chain {
	c := nft.Chain{Name: "pods", Hook: "filter hook prerouting priority mangle"}
	c.Add(`iif "lo" accept`)
	c.Add("tcp dport 22 fib daddr type local accept")
	for _, pods := range l.Network.PodCIDRs {
		f := familyOf(pods.Addr())
		// Another tenant may have the same range. A pod's address counts only on the link that leads to its node.
		c.Add("%s saddr %s fib saddr . iif oif missing drop", f.nft, pods.Masked())
		c.Add("%s saddr %s accept", f.nft, pods.Masked())
		if hosts := l.hosts(f); len(hosts) > 0 {
			c.Add("%s saddr %s iifname != %q accept", f.nft, nft.Set(hosts), Bridge)
			c.Add("%s saddr %s drop", f.nft, nft.Set(hosts))
		}
	}
	c.Add("ct state established,related accept")
	for _, inside := range slices.Concat(l.Network.PodCIDRs, l.Network.ServiceCIDRs) {
		c.Add("%s daddr %s iifname != %s drop", familyOf(inside.Addr()).nft, inside.Masked(), podLinks)
	}
	return c
}

// markPods leaves out the answers of host ports and NodePorts, which must go back the way that the request came.
func markPods() nft.Chain {
	c := nft.Chain{Name: "marks", Hook: "filter hook prerouting priority mangle + 1"}
	c.Add("ct status dnat ct direction reply accept")
	c.Add("iifname %q meta mark set meta mark | %#x", Bridge, podMark)
	return c
}

// translateSources runs after kube-proxy's and portmap's rules, which know better where they apply.
func translateSources(l layout) nft.Chain {
	c := nft.Chain{Name: "sources", Hook: "nat hook postrouting priority srcnat + 10"}
	c.Add(`oifname { "lo", %q, %q } accept`, Bridge, Tunnel)
	for _, f := range families {
		hosts := l.hosts(f)
		// A host with several addresses must show its peers the one that their firewalls know.
		if own := f.address(l.Self); own.IsValid() {
			c.Add("tcp dport %s %s daddr %s %s saddr != %s fib saddr type local snat %s to %s", clusterPorts, f.nft, nft.Set(hosts), f.nft, own, f.nft, own)
		}
		block := f.pick(l.Self.PodCIDRs)
		if l.Network.OwnCNI || !block.IsValid() {
			continue
		}
		if len(hosts) > 0 {
			c.Add("%s daddr %s accept", f.nft, nft.Set(hosts))
		}
		c.Add("%s saddr %s %s daddr != %s masquerade fully-random", f.nft, block.Masked(), f.nft, f.pick(l.Network.PodCIDRs).Masked())
	}
	return c
}

// hosts returns the addresses of one family that the cluster's hosts have.
func (l layout) hosts(f family) (addresses []netip.Addr) {
	for _, peer := range append([]protocol.Peer{l.Self}, l.Peers...) {
		if address := f.address(peer); address.IsValid() {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

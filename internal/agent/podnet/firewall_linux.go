package podnet

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/protocol"
)

// firewallOf returns the host's table. Each chain accepts by default and drops only what is aimed at the cluster,
// and an accept here does not overrule a drop in another table.
func firewallOf(l layout, uplink int) table {
	t := table{guardPorts(l, uplink), translateSources(l)}
	if !l.Network.OwnCNI {
		t = append(t, guardPods(l))
	}
	if !l.Network.OwnCNI && l.hasTunnels() {
		t = append(t, markPods())
	}
	return t
}

var (
	clusterPorts = fmt.Sprintf("{ %d, %d, %d }", protocol.EtcdClientPort, protocol.EtcdPeerPort, protocol.KubeletPort)
	podLinks     = fmt.Sprintf("{ %q, %q }", bridgeName, tunnelName)
)

// guardPorts has no exception for established connections, so a host that leaves the cluster loses them at once.
func guardPorts(l layout, uplink int) chain {
	c := chain{name: "ports", hook: "filter hook input priority filter"}
	c.add(`iif "lo" accept`)
	dns := l.Network.DNSAddress()
	c.add("iif %d %s daddr %s drop", uplink, familyOf(dns).nft, dns)
	for _, f := range families {
		if hosts := l.hosts(f); len(hosts) > 0 {
			c.add("%s saddr %s accept", f.nft, setOf(hosts))
		}
	}
	for _, pods := range l.Network.PodCIDRs {
		c.add("%s saddr %s tcp dport %d accept", familyOf(pods.Addr()).nft, pods.Masked(), protocol.KubeletPort)
	}
	c.add("tcp dport %s drop", clusterPorts)
	c.add("udp dport %d drop", VXLANPort)
	return c
}

// guardPods sees packets before their destination is translated. So a NodePort or a host port, which is dialled at
// the host's address, passes, and a Service's address is as closed to outsiders as a pod's.
func guardPods(l layout) chain {
	c := chain{name: "pods", hook: "filter hook prerouting priority mangle"}
	c.add(`iif "lo" accept`)
	c.add("tcp dport 22 fib daddr type local accept")
	for _, pods := range l.Network.PodCIDRs {
		f := familyOf(pods.Addr())
		// Another tenant may have the same range. A pod's address counts only on the link that leads to its node.
		c.add("%s saddr %s fib saddr . iif oif missing drop", f.nft, pods.Masked())
		c.add("%s saddr %s accept", f.nft, pods.Masked())
		if hosts := l.hosts(f); len(hosts) > 0 {
			c.add("%s saddr %s iifname != %q accept", f.nft, setOf(hosts), bridgeName)
			c.add("%s saddr %s drop", f.nft, setOf(hosts))
		}
	}
	c.add("ct state established,related accept")
	for _, inside := range slices.Concat(l.Network.PodCIDRs, l.Network.ServiceCIDRs) {
		c.add("%s daddr %s iifname != %s drop", familyOf(inside.Addr()).nft, inside.Masked(), podLinks)
	}
	return c
}

// markPods leaves out the answers of host ports and NodePorts, which must go back the way that the request came.
func markPods() chain {
	c := chain{name: "marks", hook: "filter hook prerouting priority mangle + 1"}
	c.add("ct status dnat ct direction reply accept")
	c.add("iifname %q meta mark set meta mark | %#x", bridgeName, podMark)
	return c
}

// translateSources runs after kube-proxy's and portmap's rules, which know better where they apply.
func translateSources(l layout) chain {
	c := chain{name: "sources", hook: "nat hook postrouting priority srcnat + 10"}
	c.add(`oifname { "lo", %q, %q } accept`, bridgeName, tunnelName)
	for _, f := range families {
		hosts := l.hosts(f)
		// A host with several addresses must show its peers the one that their firewalls know.
		if own := f.address(l.Self); own.IsValid() {
			c.add("tcp dport %s %s daddr %s %s saddr != %s fib saddr type local snat %s to %s", clusterPorts, f.nft, setOf(hosts), f.nft, own, f.nft, own)
		}
		block := f.pick(l.Self.PodCIDRs)
		if l.Network.OwnCNI || !block.IsValid() {
			continue
		}
		if len(hosts) > 0 {
			c.add("%s daddr %s accept", f.nft, setOf(hosts))
		}
		c.add("%s saddr %s %s daddr != %s masquerade fully-random", f.nft, block.Masked(), f.nft, f.pick(l.Network.PodCIDRs).Masked())
	}
	return c
}

// hosts returns the addresses of one family that the cluster's hosts have.
func (l layout) hosts(f family) (addresses []string) {
	for _, peer := range append([]protocol.Peer{l.Self}, l.Peers...) {
		if address := f.address(peer); address.IsValid() {
			addresses = append(addresses, address.String())
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

func setOf(elements []string) string { return "{ " + strings.Join(elements, ", ") + " }" }

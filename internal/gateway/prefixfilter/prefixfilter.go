// Package prefixfilter writes the routers' filter that keeps each host to its own cluster's addresses.
package prefixfilter

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster/muster/api"
)

// Permit is what the hosts of one cluster may announce in one IP family.
type Permit struct {
	Cluster   string
	Hosts     []netip.Addr
	Addresses []netip.Prefix
}

// Permits only ever allow. So a host that lies about its own address takes nothing from another cluster.
func Permits(clusters []api.Cluster, hosts []api.Host) (permits []Permit) {
	hostsOf := map[string][]netip.Addr{}
	for _, host := range hosts {
		for _, text := range host.Status.Addresses {
			if own, err := netip.ParsePrefix(text); err == nil && host.Status.Claim != nil && !host.Status.Claim.Standby && host.Status.Phase == api.HostClaimed {
				hostsOf[host.Status.Claim.Cluster] = append(hostsOf[host.Status.Claim.Cluster], own.Addr())
			}
		}
	}
	for _, cluster := range clusters {
		var routed []string
		if cluster.Status.Announce == api.AnnounceBGP {
			routed = slices.Clone(cluster.Status.Addresses)
		}
		for _, own := range cluster.Status.ServiceAddresses {
			if own.Announce == api.AnnounceBGP && !own.Released {
				routed = append(routed, own.Address)
			}
		}
		for _, is4 := range []bool{true, false} {
			key := cluster.Namespace + "/" + cluster.Name
			permit := Permit{Cluster: key, Hosts: slices.DeleteFunc(slices.Clone(hostsOf[key]), func(host netip.Addr) bool { return host.Is4() != is4 })}
			for _, text := range routed {
				if address, err := netip.ParseAddr(text); err == nil && address.Is4() == is4 {
					permit.Addresses = append(permit.Addresses, netip.PrefixFrom(address, address.BitLen()))
				}
			}
			if len(permit.Hosts) > 0 && len(permit.Addresses) > 0 {
				permits = append(permits, permit)
			}
		}
	}
	return permits
}

// BIRD returns the filter muster, for BIRD 2 and 3.
func BIRD(permits []Permit) string {
	var out strings.Builder
	out.WriteString("filter muster {\n")
	for _, p := range permits {
		family := map[bool]string{true: "NET_IP4", false: "NET_IP6"}[p.Hosts[0].Is4()]
		fmt.Fprintf(&out, "  # %s\n  if net.type = %s && from ~ [%s] && net ~ [%s] then accept;\n", p.Cluster, family, commas(p.Hosts), commas(p.Addresses))
	}
	out.WriteString("  reject;\n}\n")
	return out.String()
}

// FRR returns the route-map muster with its prefix lists. The route-map ends in a denial, so it exists even when it permits nothing.
func FRR(permits []Permit) string {
	var lists, entries strings.Builder
	sequence := 0
	for _, p := range permits {
		ip, name := map[bool]string{true: "ip", false: "ipv6"}[p.Hosts[0].Is4()], "muster-"+strings.Replace(p.Cluster, "/", ".", 1)
		for i, address := range p.Addresses {
			fmt.Fprintf(&lists, "%s prefix-list %s seq %d permit %s\n", ip, name, i+1, address)
		}
		for _, host := range p.Hosts {
			sequence++
			fmt.Fprintf(&entries, "route-map muster permit %d\n match peer %s\n match %s address prefix-list %s\nexit\n", sequence, host, ip, name)
		}
	}
	return lists.String() + entries.String() + "route-map muster deny 65535\nexit\n"
}

func commas[T fmt.Stringer](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	return strings.Join(texts, ", ")
}

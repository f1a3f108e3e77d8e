package forward

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster/muster/internal/network/nft"
)

// Table returns the rules as nftables has them. Without doors it is empty.
func (r Rules) Table() nft.Table {
	if len(r.Doors) == 0 {
		return nft.Table{Name: TableName}
	}
	site, admit := nft.Chain{Name: "site"}, nft.Chain{Name: "admit"}
	ports, ranges := nft.Chain{Name: "ports"}, nft.Chain{Name: "ranges"}
	guard := nft.Chain{Name: "guard", Hook: "filter hook prerouting priority mangle + 10"}
	sources := nft.Chain{Name: "sources", Hook: "nat hook postrouting priority srcnat - 10"}
	guard.Add("ct state established,related accept")
	for _, door := range r.Doors {
		ip := familyOf(door.Address)
		if admitted := nft.Ranges(ofFamily(r.Site, door.Address)); admitted != "" {
			site.Add("%s saddr %s return", ip, admitted)
		}
		guard.Add("%s daddr %s jump admit", ip, door.Address)
		for _, port := range door.Ports {
			port.guard(&admit, door)
			switch {
			case len(port.Backends) == 0 || port.staysAt(door):
			case port.SamePort:
				port.translate(&ranges, door)
			default:
				port.translate(&ports, door)
			}
		}
		if door.Address != door.Own {
			// A reset in answer to a stray packet would end the connection that it strayed from.
			admit.Add("%s daddr %s meta l4proto { tcp, udp } ct state invalid drop", ip, door.Address)
			refuse(&admit, fmt.Sprintf("%s daddr %s", ip, door.Address))
		}
		// Answers must come back through this host, whichever way the backend's routes lead.
		translation := fmt.Sprintf("snat %s to %s", ip, door.Own)
		if r.Masquerade {
			translation = "masquerade"
		}
		// Random source ports would keep meeting the backend's closed connections, at a quarter of the rate of new ones.
		sources.Add("ct mark & %#x != 0 %s daddr != %s %s", mark, ip, door.Own, translation)
	}
	site.Add("drop")
	// Ports go before kube-proxy's and portmap's rules. Ranges go after: a connection is translated only once,
	// so a host port on this host would otherwise never be reached.
	return nft.Table{Name: TableName, Chains: []nft.Chain{
		site, admit, guard, ports, ranges, sources,
		entrance("prerouting", -110, ports), entrance("output", -110, ports), entrance("prerouting", -90, ranges), entrance("output", -90, ranges),
	}}
}

func entrance(hook string, priority int, to nft.Chain) nft.Chain {
	return nft.Chain{Name: to.Name + "-" + hook, Hook: fmt.Sprintf("nat hook %s priority %d", hook, priority), Rules: []string{"jump " + to.Name}}
}

func (p Port) match(door Door) string {
	numbers := fmt.Sprint(p.From)
	if p.To != p.From {
		numbers = fmt.Sprintf("%d-%d", p.From, p.To)
	}
	return fmt.Sprintf("%s daddr %s %s dport %s", familyOf(door.Address), door.Address, strings.ToLower(string(p.Protocol)), numbers)
}

func (p Port) guard(c *nft.Chain, door Door) {
	match := p.match(door)
	if p.SiteOnly {
		c.Add("%s jump site", match)
	}
	if admitted := nft.Ranges(ofFamily(p.Sources, door.Address)); admitted != "" {
		c.Add("%s %s saddr != %s drop", match, familyOf(door.Address), admitted)
	} else if p.Sources != nil {
		c.Add("%s drop", match)
	}
	if len(p.Backends) == 0 {
		refuse(c, match)
	} else {
		c.Add("%s accept", match)
	}
}

func refuse(c *nft.Chain, match string) {
	if !strings.Contains(match, " udp ") {
		c.Add("%s meta l4proto tcp reject with tcp reset", match)
	}
	if !strings.Contains(match, " tcp ") {
		c.Add("%s meta l4proto udp reject", match)
	}
}

func (p Port) translate(c *nft.Chain, door Door) {
	ip := familyOf(door.Address)
	choice, target := fmt.Sprintf("numgen random mod %d", len(p.Backends)), ip+" addr . port"
	if p.Sticky {
		// With a fixed seed, every gateway chooses alike.
		choice = fmt.Sprintf("jhash %s saddr mod %d seed 0x1", ip, len(p.Backends))
	}
	if p.SamePort {
		target = ip
	}
	backends := make([]string, len(p.Backends))
	for i, backend := range p.Backends {
		if backends[i] = fmt.Sprintf("%d : %s", i, backend.Addr()); !p.SamePort {
			backends[i] += fmt.Sprintf(" . %d", backend.Port())
		}
	}
	c.Add("%s ct mark set ct mark | %#x dnat %s to %s map { %s }", p.match(door), mark, target, choice, strings.Join(backends, ", "))
}

func familyOf(address netip.Addr) string {
	if address.Is4() {
		return "ip"
	}
	return "ip6"
}

func ofFamily(prefixes []netip.Prefix, like netip.Addr) []netip.Prefix {
	return slices.DeleteFunc(slices.Clone(prefixes), func(p netip.Prefix) bool { return p.Addr().Is4() != like.Is4() })
}

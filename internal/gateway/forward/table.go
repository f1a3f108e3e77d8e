package forward

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster/muster/internal/network/nft"
)

// Table returns the rules as nftables has them. Without doors it is empty.
func (r Rules) Table() nft.Table {
	if len(r.Doors) == 0 {
		return nft.Table{Name: r.tableName()}
	}
	site, admit := nft.Chain{Name: "site"}, nft.Chain{Name: "admit"}
	ports, ranges := nft.Chain{Name: "ports"}, nft.Chain{Name: "ranges"}
	guard := nft.Chain{Name: "guard", Hook: "filter hook prerouting priority mangle + 10"}
	sources := nft.Chain{Name: "sources", Hook: "nat hook postrouting priority srcnat - 10"}
	guard.Add("ct state established,related accept")
	var doors []string
	for _, own := range r.owns() {
		ip, all, direct := familyOf(own), []netip.Addr{}, []netip.Addr{}
		for _, door := range r.Doors {
			if door.Own == own {
				if all = append(all, door.Address); door.Direct {
					direct = append(direct, door.Address)
				}
			}
		}
		match := fmt.Sprintf("%s daddr %s", ip, nft.Set(all))
		if inside := nft.Ranges(ofFamily(r.Inside, own)); inside != "" {
			match += fmt.Sprintf(` iif != "lo" %s saddr != %s`, ip, inside)
		}
		doors = append(doors, match)
		guard.Add("%s jump admit", match)
		if admitted := nft.Ranges(ofFamily(r.Site, own)); admitted != "" {
			site.Add("%s saddr %s return", ip, admitted)
		}
		if len(direct) > 0 {
			sources.Add("ct original %s daddr %s accept", ip, nft.Set(direct))
		}
		// Answers must come back through this host, whichever way the backend's routes lead.
		translation := fmt.Sprintf("snat %s to %s", ip, own)
		if r.Masquerade {
			translation = "masquerade"
		}
		// Random source ports would keep meeting the backend's closed connections, at a quarter of the rate of new ones.
		sources.Add("ct mark & %#x != 0 %s daddr != %s %s", r.mark(), ip, own, translation)
	}
	for _, door := range r.Doors {
		ip := familyOf(door.Address)
		if door.Address != door.Own {
			// A stray packet is not translated, and a reset in answer would end the connection that it strayed from.
			admit.Add("%s daddr %s meta l4proto { tcp, udp } ct state invalid drop", ip, door.Address)
		}
		for _, port := range door.Ports {
			port.guard(&admit, door)
			switch {
			case len(port.Backends) == 0 || port.staysAt(door):
			case port.SamePort:
				port.translate(&ranges, door, r.mark())
			default:
				port.translate(&ports, door, r.mark())
			}
		}
		if door.Address != door.Own {
			refuse(&admit, fmt.Sprintf("%s daddr %s", ip, door.Address))
			// What came by a route and is not forwarded would go back to the router, and round in circles.
			admit.Add("%s daddr %s fib daddr type != local drop", ip, door.Address)
		}
	}
	site.Add("drop")
	entrance := func(hook string, priority int, to nft.Chain) nft.Chain {
		c := nft.Chain{Name: to.Name + "-" + hook, Hook: fmt.Sprintf("nat hook %s priority %d", hook, priority)}
		for _, match := range doors {
			c.Add("%s jump %s", match, to.Name)
		}
		return c
	}
	// Ports go before kube-proxy's and portmap's rules. Ranges go after: a connection is translated only once,
	// so a host port on this host would otherwise never be reached.
	chains := []nft.Chain{site, admit, guard, ports, ranges, sources, entrance("prerouting", -110, ports)}
	if !r.Services {
		chains = append(chains, entrance("output", -110, ports), entrance("prerouting", -90, ranges), entrance("output", -90, ranges))
	}
	return nft.Table{Name: r.tableName(), Chains: chains}
}

// owns returns the host's address in each family that has doors.
func (r Rules) owns() (owns []netip.Addr) {
	for _, door := range r.Doors {
		if !slices.Contains(owns, door.Own) {
			owns = append(owns, door.Own)
		}
	}
	return owns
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

func (p Port) translate(c *nft.Chain, door Door, mark uint32) {
	if p.Sticky && len(p.Backends) > 1 {
		p.Backends = buckets(p.Backends)
	}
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

// buckets shares the clients' hashes out by rendezvous, so that a backend which comes or goes moves only its own share.
func buckets(backends []netip.AddrPort) []netip.AddrPort {
	seeds := make([]uint64, len(backends))
	for i, backend := range backends {
		sum := sha256.Sum256([]byte(backend.String()))
		seeds[i] = binary.BigEndian.Uint64(sum[:])
	}
	chosen := make([]netip.AddrPort, 509)
	for bucket := range chosen {
		var best uint64
		for i, seed := range seeds {
			if score := rand.NewPCG(seed, uint64(bucket)).Uint64(); score >= best {
				best, chosen[bucket] = score, backends[i]
			}
		}
	}
	return chosen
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

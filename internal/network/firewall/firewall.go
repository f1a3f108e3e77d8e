// Package firewall finds out whether a host's own firewall would let a cluster's traffic through, and says how to open it.
// Muster cannot do that itself, since an accept in one table does not overrule a drop in another.
//
// It follows a packet of each kind through the rules as they are listed. A rule that it cannot read may or may not match,
// so it calls traffic blocked only if every way ends in a drop.
package firewall

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// Rules are the filter rules that others have written on a host.
type Rules struct{ tables []table }

// Finding is what stands in the way of some traffic. The zero Finding is nothing.
type Finding struct {
	// Sure is false if the traffic may pass, or is only of the host's second IP family, which a cluster need not use.
	Sure       bool
	Found, Fix string
}

// Forwarding judges what passes through the host. addresses are the uplink's, the main one first.
func (r Rules) Forwarding(uplink string, addresses []netip.Prefix) Finding {
	return r.judge(uplink, addresses, forward)
}

// Local judges what the host itself receives and sends.
func (r Rules) Local(uplink string, addresses []netip.Prefix) Finding {
	return r.judge(uplink, addresses, input, output)
}

func (r Rules) judge(uplink string, addresses []netip.Prefix, hooks ...string) Finding {
	var finding Finding
	var found, commands []string
	lasting := true
	for i, own := range addresses {
		packets := traffic(uplink, own)
		for _, t := range r.tables {
			for _, name := range slices.Sorted(maps.Keys(t.chains)) {
				if !slices.Contains(hooks, t.chains[name].hook) {
					continue
				}
				what, sure := t.stops(name, packets)
				if len(what) == 0 {
					continue
				}
				verb := map[bool]string{true: "drops", false: "may drop"}[sure]
				if t.chains[name].hook == output {
					verb += " outgoing"
				}
				opening, lasts := t.opening(name, uplink)
				found = appendNew(found, fmt.Sprintf("%s %s %s", t.describe(name), verb, strings.Join(what, ", ")))
				commands, lasting, finding.Sure = appendNew(commands, opening...), lasting && lasts, finding.Sure || sure && i == 0
			}
		}
	}
	if len(found) == 0 {
		return Finding{}
	}
	finding.Found, finding.Fix = strings.Join(found, "; "), "Run `"+strings.Join(commands, "; ")+"`"
	if !lasting {
		finding.Fix += ", and add those rules to what the host loads at boot"
	}
	finding.Fix += "."
	return finding
}

// stops returns the kinds of traffic that a base chain surely drops or, if there are none, those that it may.
func (t table) stops(name string, packets []packet) (what []string, sure bool) {
	kinds := map[truth][]string{}
	for _, p := range packets {
		if p.hook == t.chains[name].hook && (t.family == "inet" || t.family == p.family()) {
			passes := t.passes(name, p)
			kinds[passes] = appendNew(kinds[passes], p.what)
		}
	}
	if len(kinds[no]) > 0 {
		return kinds[no], true
	}
	return kinds[maybe], false
}

func appendNew(list []string, items ...string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

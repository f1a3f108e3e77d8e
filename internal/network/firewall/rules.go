package firewall

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// table is one table of filter rules, whichever program wrote it.
type table struct {
	// program is nft, or the iptables command that shows the table.
	program      string
	family, name string
	chains       map[string]*chain
}

type chain struct {
	// hook is empty for a chain that is only jumped to.
	hook  string
	drops bool
	rules []rule
}

type rule struct {
	conditions []condition
	action     action
	target     string
}

type action uint8

const (
	proceed action = iota
	accept
	drop
	leave
	jump
	goTo
)

// condition holds if a packet's field has one of the values.
type condition struct {
	field   field
	values  []string
	negated bool
}

type field uint8

const (
	unreadable field = iota
	inLink
	outLink
	ipFamily
	transport
	sourcePort
	destinationPort
	source
	destination
	destinationType
	// state is the connection's, in lower case, or dnat.
	state
)

// truth is ordered so that min is "and", and max is "or".
type truth uint8

const (
	no truth = iota
	maybe
	yes
)

func truthOf(is bool) truth {
	if is {
		return yes
	}
	return no
}

func (c condition) holds(p packet) truth {
	result := no
	if c.field == unreadable {
		return maybe
	}
	for _, value := range c.values {
		result = max(result, p.has(c.field, value))
	}
	if c.negated {
		return yes - result
	}
	return result
}

func (p packet) has(f field, value string) truth {
	switch f {
	case inLink:
		return isLink(p.in, value)
	case outLink:
		return isLink(p.out, value)
	case ipFamily:
		return truthOf(value == p.family())
	case transport:
		return truthOf(value == p.transport)
	case sourcePort:
		return isPort(p.fromPort, value)
	case destinationPort:
		return isPort(p.toPort, value)
	case source:
		return p.isAddress(p.from, value)
	case destination:
		return p.isAddress(p.to, value)
	case destinationType:
		return truthOf(value == "local" && p.hook == input || value == "unicast" && p.hook != input)
	case state:
		return truthOf(value == "new" && !p.answer || value == "established" && p.answer || value == "dnat" && p.translated)
	default:
		return maybe
	}
}

func isLink(link, pattern string) truth {
	prefix, wild := strings.CutSuffix(pattern, "*")
	return truthOf(link == pattern || wild && link != "" && strings.HasPrefix(link, prefix))
}

func isPort(port uint16, span string) truth {
	first, last, isRange := strings.Cut(span, "-")
	if !isRange {
		last = first
	}
	from, fromErr := strconv.Atoi(first)
	to, toErr := strconv.Atoi(last)
	if fromErr != nil || toErr != nil {
		return maybe
	}
	return truthOf(from <= int(port) && int(port) <= to)
}

// isAddress takes the cluster's other hosts to be anywhere in this one's subnet, and its pods to be in any range but that.
func (p packet) isAddress(who party, value string) truth {
	named, err := netip.ParsePrefix(value)
	if address, notOne := netip.ParseAddr(value); notOne == nil {
		named, err = netip.PrefixFrom(address, address.BitLen()), nil
	}
	covers := named.Overlaps(p.own) && named.Bits() <= p.own.Bits()
	switch {
	case err != nil:
		return maybe
	case named.Addr().Is4() != p.own.Addr().Is4():
		return no
	case named.Bits() == 0:
		return yes
	case who == thisHost:
		return truthOf(named.Contains(p.own.Addr()))
	case !named.Addr().IsGlobalUnicast():
		return no
	case who == otherHost && covers:
		return yes
	case who == otherHost:
		return min(maybe, truthOf(named.Overlaps(p.own) || p.own.IsSingleIP()))
	}
	return min(maybe, truthOf(!named.IsSingleIP() && (!named.Overlaps(p.own) || named.Bits() < p.own.Bits())))
}

// outcomes are what may become of a packet in a chain.
type outcomes struct{ accepted, dropped, undecided bool }

// walk is one packet's way through one table.
type walk struct {
	table
	packet packet
	known  map[string]outcomes
}

// passes says whether a packet gets through a base chain.
func (t table) passes(name string, p packet) truth {
	end := walk{t, p, map[string]outcomes{}}.through(name)
	drops := t.chains[name].drops
	switch {
	case !end.dropped && (!end.undecided || !drops):
		return yes
	case end.accepted || end.undecided && !drops:
		return maybe
	}
	return no
}

func (w walk) through(name string) (end outcomes) {
	if end, known := w.known[name]; known {
		return end
	}
	// The kernel allows no loop. This ends one all the same.
	w.known[name] = outcomes{undecided: true}
	defer func() { w.known[name] = end }()
	if w.chains[name] == nil {
		return outcomes{undecided: true}
	}
	for _, r := range w.chains[name].rules {
		matches := yes
		for _, c := range r.conditions {
			matches = min(matches, c.holds(w.packet))
		}
		// A drop that may not apply is taken for a list of offenders, which a cluster is not on.
		if matches == no || r.action == proceed || r.action == drop && matches == maybe {
			continue
		}
		result := outcomes{accepted: r.action == accept, dropped: r.action == drop, undecided: r.action == leave}
		if slices.Contains([]action{jump, goTo}, r.action) {
			result = w.through(r.target)
		}
		comesBack := r.action == jump && result.undecided
		end = outcomes{end.accepted || result.accepted, end.dropped || result.dropped, end.undecided || result.undecided && !comesBack}
		if matches == yes && !comesBack {
			return end
		}
	}
	end.undecided = true
	return end
}

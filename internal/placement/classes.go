package placement

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/muster/muster/api"
)

// class is a set of free hosts that no group can tell apart. The flow runs over classes, so its size
// follows the variety of a site and not the number of its hosts.
type class struct {
	hosts []*api.Host
	price cost
}

// offer is the classes that one group may take from one of its domains.
type offer struct {
	// held is the number of the group's kept hosts in the domain.
	held    int
	zone    string
	classes []*class
	// cheapest is the lowest price among the classes.
	cheapest cost
}

// offersFor sorts the free hosts into classes, and lists for each group what its domains offer.
func offersFor(groups []*group, site *site, free stock, need int) [][]*offer {
	var spreadKeys []string
	offers := make([][]*offer, len(groups))
	positions := make([]map[string]int, len(groups)) // of each domain in offers
	held := make([]map[domain]int, len(groups))
	for i, g := range groups {
		positions[i], held[i] = map[string]int{}, crowdingOf(g.kept).all
		if g.spreadKey != "" && !slices.Contains(spreadKeys, g.spreadKey) {
			spreadKeys = append(spreadKeys, g.spreadKey)
		}
	}
	scarcity := scarcities(free, spreadKeys)

	classes := map[string]*class{}
	var signature []byte
	var takers []*offer
	// classify takes the first host of a model, and returns nil if no group can have it.
	classify := func(n int, h *api.Host) *class {
		signature, takers = signature[:0], takers[:0]
		for i, g := range groups {
			if g.need() == 0 {
				continue
			}
			value, v := g.match(h)
			if v != fits {
				signature = append(signature, 0)
				continue
			}
			position, seen := positions[i][value]
			if !seen {
				position = len(offers[i])
				positions[i][value] = position
				offers[i] = append(offers[i], &offer{held: held[i][domain{value, true}], zone: domain{value, true}.zone()})
			}
			signature = binary.AppendUvarint(signature, uint64(position)+1)
			takers = append(takers, offers[i][position])
		}
		if len(takers) == 0 {
			return nil
		}
		price := cost{scarce: int64(scarcity[free.modelOf[n]]), lateName: int64(n)}
		if !connected(h) {
			price[switchedOff] = 1
		}
		price[unused], price[unreserved] = oneIf(!site.hasUsed(h)), oneIf(h.Spec.Tenant == "")
		if site.ReuseFirst {
			price[unusedFirst] = price[unused]
		}
		signature = binary.AppendVarint(signature, 8*price[scarce]+4*price[unused]+2*price[unreserved]+price[switchedOff])
		c := classes[string(signature)]
		if c == nil {
			c = &class{price: price}
			classes[string(signature)] = c
			for _, o := range takers {
				o.add(c)
			}
		}
		return c
	}
	classOf := make([]*class, 0, len(free.models))
	for n, h := range free.hosts {
		if int(free.modelOf[n]) == len(classOf) {
			classOf = append(classOf, classify(n, h))
		}
		if c := classOf[free.modelOf[n]]; c != nil && len(c.hosts) < need {
			c.hosts = append(c.hosts, h)
		}
	}
	for i := range offers {
		slices.SortStableFunc(offers[i], func(a, b *offer) int { return strings.Compare(a.zone, b.zone) })
		var listed []*offer
		for rest := offers[i]; len(rest) > 0; {
			n := 1
			for n < len(rest) && rest[n].zone == rest[0].zone {
				n++
			}
			listed, rest = append(listed, shortlist(rest[:n], need)...), rest[n:]
		}
		offers[i] = listed
	}
	return offers
}

func (o *offer) add(c *class) {
	if len(o.classes) == 0 || c.price.less(o.cheapest) {
		o.cheapest = c.price
	}
	o.classes = append(o.classes, c)
}

// shortlist keeps only the cheapest empty domains of a zone when there is one for each host that the whole cluster
// needs. No best placement is lost: each other pick spoils at most one of them, so one is always left to
// stand in for a pick from outside the list.
func shortlist(offers []*offer, need int) []*offer {
	empty := slices.DeleteFunc(slices.Clone(offers), func(o *offer) bool { return o.held > 0 })
	if len(empty) < need {
		return offers
	}
	slices.SortFunc(empty, func(a, b *offer) int { return slices.Compare(a.cheapest[:], b.cheapest[:]) })
	return empty[:need]
}

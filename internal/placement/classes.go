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
	size  int
	price cost
	// image is what its hosts have installed, if a group that they fit asks for that.
	image string
	node  *node
	// hosts are its first, as many as the flow has drawn.
	drawn int
	hosts []*api.Host
}

// offer is the classes that one group may take from one of its domains.
type offer struct {
	// held is the number of the group's kept hosts in the domain.
	held int
	zone string
	// image is the group's.
	image   string
	classes []*class
	// few is room for the first classes, since most domains have no more.
	few [4]*class
	// cheapest is the lowest price among the classes.
	cheapest cost
}

// offersFor sorts the free hosts into classes, and lists for each group what its domains offer. classOf goes by model.
func offersFor(groups []*group, site *site, free stock, need int) (offers [][]*offer, classOf []*class) {
	var spreadKeys []string
	offers = make([][]*offer, len(groups))
	positions := make([]map[string]int, len(groups)) // of each domain in offers
	held := make([]map[domain]int, len(groups))
	for i, g := range groups {
		positions[i], held[i] = map[string]int{}, crowdingOf(g.kept).all
		if g.spreadKey != "" && !slices.Contains(spreadKeys, g.spreadKey) {
			spreadKeys = append(spreadKeys, g.spreadKey)
		}
	}
	scarcity := scarcities(free, spreadKeys)

	classes := make(map[string]*class, min(len(free.lots), 1024))
	var newClasses slab[class]
	var newOffers slab[offer]
	var signature []byte
	var takers []*offer
	// classify returns nil if no group can have a lot.
	classify := func(l lot, scarcity int32) *class {
		h := l.first
		signature, takers = signature[:0], takers[:0]
		var image string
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
				o := newOffers.next()
				o.classes, o.held, o.zone = o.few[:0], held[i][domain{value, true}], domain{value, true}.zone()
				o.image, offers[i] = g.image, append(offers[i], o)
			}
			signature = binary.AppendUvarint(signature, uint64(position)+1)
			takers = append(takers, offers[i][position])
			if g.image != "" && g.image == imageOf(h) {
				image = g.image
			}
		}
		if len(takers) == 0 {
			return nil
		}
		price := unused.plus(1, unreserved).plus(oneIf(site.ReuseFirst), unusedFirst)
		if !free.models[l.id].plain {
			price = price.plus(oneIf(!connected(h)), switchedOff).plus(-oneIf(h.Spec.Tenant != ""), unreserved)
			if site.hasUsed(h) {
				price = price.plus(-1, unused).plus(-oneIf(site.ReuseFirst), unusedFirst)
			}
		}
		signature = append(binary.AppendVarint(binary.AppendVarint(signature, price.second), int64(scarcity)), image...)
		c := classes[string(signature)]
		if c == nil {
			c = newClasses.next()
			c.price, c.image = price.plus(int(scarcity), scarce).plus(l.rank, lateName), image
			classes[string(signature)] = c
			for _, o := range takers {
				o.add(c)
			}
		}
		c.size += free.models[l.id].count
		return c
	}
	classOf = make([]*class, len(free.models))
	for i, l := range free.lots {
		classOf[l.id] = classify(l, scarcity[i])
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
	return offers, classOf
}

// surcharge is what a class costs this group and not every other: a boot, if its hosts must be reinstalled.
func (o *offer) surcharge(c *class) cost {
	if o.image == "" || o.image == c.image {
		return cost{}
	}
	return otherImage
}

func (o *offer) priceOf(c *class) cost { return c.price.plus(1, o.surcharge(c)) }

func (o *offer) add(c *class) {
	if price := o.priceOf(c); len(o.classes) == 0 || price.less(o.cheapest) {
		o.cheapest = price
	}
	o.classes = append(o.classes, c)
}

// shortlist keeps only the cheapest classes of an offer that together have a host for each that the whole cluster needs.
// One of those is always left to stand in for a pick from outside the list.
func (o *offer) shortlist(need int) []*class {
	// Classes come in the order of their names, which for the most part is that of their prices.
	cheapest, hosts := o.classes[:0], 0
	for _, c := range o.classes {
		i, price := len(cheapest), o.priceOf(c)
		if hosts >= need && o.priceOf(cheapest[i-1]).less(price) {
			continue
		}
		for cheapest, hosts = append(cheapest, c), hosts+c.size; i > 0 && price.less(o.priceOf(cheapest[i-1])); i-- {
			cheapest[i], cheapest[i-1] = cheapest[i-1], c
		}
		for last := len(cheapest) - 1; hosts-cheapest[last].size >= need; last-- {
			cheapest, hosts = cheapest[:last], hosts-cheapest[last].size
		}
	}
	return cheapest
}

// shortlist keeps only the cheapest empty domains of a zone when there is one for each host that the whole cluster
// needs. No best placement is lost: each other pick spoils at most one of them, so one is always left to
// stand in for a pick from outside the list.
func shortlist(offers []*offer, need int) []*offer {
	empty := slices.DeleteFunc(slices.Clone(offers), func(o *offer) bool { return o.held > 0 })
	if len(empty) < need {
		return offers
	}
	slices.SortFunc(empty, func(a, b *offer) int { return a.cheapest.compare(b.cheapest) })
	return empty[:need]
}

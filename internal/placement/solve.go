package placement

import (
	"github.com/muster/muster/api"
)

// solve returns the hosts that each group claims. When they are too few it still returns as many as can
// be had, with the shortage falling on the later groups.
//
// A unit of flow is one host: group → zone → domain → class → sink.
func solve(groups []*group, site *site, wiped bool) (chosen [][]*api.Host, feasible bool) {
	chosen = make([][]*api.Host, len(groups))
	need := 0
	for _, g := range groups {
		need += g.need()
	}
	if need == 0 {
		return chosen, true
	}

	type draw struct {
		group int
		class *class
		arc   *arc
	}
	var draws []draw
	var net network
	sources := make([]*node, len(groups))
	free := site.stock(wiped)
	allOffers, classOf := offersFor(groups, site, free, need)
	for i, offers := range allOffers {
		g := groups[i]
		sources[i] = net.nodes.next()
		zones, held := map[string]*node{}, crowdingOf(g.kept).all
		for _, o := range offers {
			zoneNode, domainNode := sources[i], net.nodes.next()
			if g.spreadsByDefault {
				if zones[o.zone] == nil {
					zones[o.zone] = net.nodes.next()
					net.connect(sources[i], zones[o.zone], need, unevenZones.times(inZone(held, o.zone)), unevenZones)
				}
				zoneNode = zones[o.zone]
			}
			net.connect(zoneNode, domainNode, g.mostInOneDomain-o.held, g.unevenness().times(o.held), g.unevenness())
			for _, c := range o.shortlist(need) {
				if c.node == nil {
					c.node = net.nodes.next()
					net.connect(c.node, &net.sink, c.size, c.price, cost{})
				}
				draws = append(draws, draw{i, c, net.connect(domainNode, c.node, need, o.surcharge(c), cost{})})
			}
		}
	}
	for _, source := range sources {
		source.aim()
	}

	sent := 0
	for i, g := range groups {
		sent += net.send(sources[i], g.need())
	}
	for _, d := range draws {
		d.class.drawn += d.arc.flow
	}
	for i, left := 0, sent; left > 0; i++ {
		if c := classOf[free.modelOf[i]]; c != nil && len(c.hosts) < c.drawn {
			c.hosts, left = append(c.hosts, free.hosts[i]), left-1
		}
	}
	for _, d := range draws {
		chosen[d.group] = append(chosen[d.group], d.class.hosts[:d.arc.flow]...)
		d.class.hosts = d.class.hosts[d.arc.flow:]
	}
	return chosen, sent == need
}

// unevenness is the cost of each other host in a domain that a host joins. Summed, it is the number of pairs of hosts that
// share a domain, which is least when the group is as even as it can be.
func (g *group) unevenness() cost {
	switch {
	case g.spreadKey == "" && !g.spreadsByDefault:
		return cost{}
	case g.name == api.ControlPlaneGroup:
		return unevenControlPlane
	}
	return unevenWorkers
}

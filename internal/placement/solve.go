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
	net := newNetwork()
	sources := make([]*node, len(groups))
	classNodes := map[*class]*node{}
	for i, offers := range offersFor(groups, site, site.stock(wiped), need) {
		g := groups[i]
		sources[i] = &node{}
		zones, held := map[string]*node{}, crowdingOf(g.kept).all
		for _, o := range offers {
			zoneNode, domainNode := sources[i], &node{}
			if g.spreadsByDefault {
				if zones[o.zone] == nil {
					zones[o.zone] = &node{}
					connect(sources[i], zones[o.zone], need, cost{unevenZones: int64(inZone(held, o.zone))}, cost{unevenZones: 1})
				}
				zoneNode = zones[o.zone]
			}
			connect(zoneNode, domainNode, g.mostInOneDomain-o.held, g.unevenness(o.held), g.unevenness(1))
			for _, c := range o.classes {
				if classNodes[c] == nil {
					classNodes[c] = &node{}
					connect(classNodes[c], net.sink, len(c.hosts), c.price, cost{})
				}
				draws = append(draws, draw{i, c, connect(domainNode, classNodes[c], need, cost{}, cost{})})
			}
		}
	}

	feasible = true
	for i, g := range groups {
		if net.send(sources[i], g.need()) < g.need() {
			feasible = false
		}
	}
	for _, d := range draws {
		chosen[d.group] = append(chosen[d.group], d.class.hosts[:d.arc.flow]...)
		d.class.hosts = d.class.hosts[d.arc.flow:]
	}
	return chosen, feasible
}

// unevenness is the cost of joining n others in a domain. Summed, it is the number of pairs of hosts that
// share a domain, which is least when the group is as even as it can be.
func (g *group) unevenness(n int) (c cost) {
	switch {
	case g.spreadKey == "" && !g.spreadsByDefault:
	case g.name == api.ControlPlaneGroup:
		c[unevenControlPlane] = int64(n)
	default:
		c[unevenWorkers] = int64(n)
	}
	return c
}

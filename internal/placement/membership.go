package placement

import (
	"cmp"
	"slices"

	"github.com/muster/muster/api"
)

// member is a host inside a group.
type member struct {
	name    string
	standby bool
	// fresh is true for a host that this request claims.
	fresh bool
	// silent is true for a host that is gone or whose agent does not answer.
	silent bool
	// unwanted is true for a host that the group names to leave first.
	unwanted bool
	// stray is true for a host that no longer matches its group.
	stray bool
	// holdsData is true for a host with the only copy of a volume.
	holdsData bool
	// endangers is true for a silent host of the control plane. Keeping one in place of a live host could cost etcd its quorum.
	endangers bool
	domain    domain
	// beside is the number of active members in its domain, while standbys are promoted.
	beside int
}

// domain is a value of a group's spread label. A held host may have lost the label, and is then in none.
type domain struct {
	value string
	known bool
}

func (g *group) newMember(name string, h *api.Host, standby bool) member {
	m := member{name: name, standby: standby, silent: true, stray: true, unwanted: slices.Contains(g.removeFirst, name), domain: domain{known: g.spreadKey == ""}}
	if h == nil {
		return m
	}
	_, v := g.match(h)
	m.silent, m.stray = !connected(h), v != fits
	m.holdsData, m.endangers = h.Status.Volumes.Any(), m.silent && g.name == api.ControlPlaneGroup
	m.domain = g.domainOf(h)
	return m
}

// crowding counts a group's members in each domain.
type crowding struct{ all, active map[domain]int }

func crowdingOf(members []member) crowding {
	c := crowding{all: map[domain]int{}, active: map[domain]int{}}
	for _, m := range members {
		c.all[m.domain]++
		if !m.standby {
			c.active[m.domain]++
		}
	}
	return c
}

// releaseExcess drops held hosts until the group is no larger than wanted. It takes them from the role
// that has too many, so that a smaller count never turns a running node into a standby.
func (g *group) releaseExcess() {
	for len(g.kept) > g.total {
		standby := countActive(g.kept) <= g.active
		i := pick(g.kept, standby, crowdingOf(g.kept).leavesFirst)
		g.kept = slices.Delete(g.kept, i, i+1)
	}
}

func (c crowding) leavesFirst(a, b member) int {
	return cmp.Or(
		trueFirst(a.unwanted, b.unwanted),
		trueFirst(a.endangers, b.endangers),
		trueFirst(!a.holdsData, !b.holdsData),
		trueFirst(a.silent, b.silent),
		trueFirst(!a.domain.known, !b.domain.known),
		emptierZoneFirst(c.roleOf(a), b.domain, a.domain),
		cmp.Compare(c.roleOf(b)[b.domain], c.roleOf(a)[a.domain]),
		cmp.Compare(c.all[b.domain], c.all[a.domain]),
		trueFirst(a.stray, b.stray),
		cmp.Compare(b.name, a.name),
	)
}

// roleOf counts those whose spread matters most when m leaves: for an active host, the active ones.
func (c crowding) roleOf(m member) map[domain]int {
	if m.standby {
		return c.all
	}
	return c.active
}

func (c crowding) startsFirst(a, b member) int {
	return cmp.Or(
		trueFirst(!a.silent || a.fresh, !b.silent || b.fresh),
		trueFirst(!a.fresh, !b.fresh),
		emptierZoneFirst(c.active, a.domain, b.domain),
		cmp.Compare(a.beside, b.beside),
		trueFirst(!a.silent, !b.silent),
		trueFirst(!a.stray, !b.stray),
		cmp.Compare(a.name, b.name),
	)
}

// membership adds the fresh hosts to those kept, and gives each its role.
func (g *group) membership(fresh []*api.Host) []Assignment {
	members := slices.Clone(g.kept)
	for _, h := range fresh {
		m := g.newMember(h.Name, h, true)
		m.fresh = true
		members = append(members, m)
	}
	// With room for all to be active, the order in which they start makes no difference.
	for i := 0; len(members) <= g.active && i < len(members); i++ {
		members[i].standby = false
	}
	crowding := crowdingOf(members)
	for active := countActive(members); active > g.active; active-- {
		m := &members[pick(members, false, crowding.leavesFirst)]
		m.standby = true
		crowding.active[m.domain]--
	}
	for i := range members {
		members[i].beside = crowding.active[members[i].domain]
	}
	for active := countActive(members); active < min(g.active, len(members)); active++ {
		m := &members[pick(members, true, crowding.startsFirst)]
		m.standby = false
		crowding.active[m.domain]++
		for i := range members {
			members[i].beside += oneIf(members[i].domain == m.domain)
		}
	}
	slices.SortFunc(members, func(a, b member) int {
		return cmp.Or(trueFirst(!a.standby, !b.standby), cmp.Compare(a.name, b.name))
	})
	assignments := make([]Assignment, len(members))
	for i, m := range members {
		assignments[i] = Assignment{Host: m.name, Group: g.name, Standby: m.standby}
	}
	return assignments
}

// pick returns the index of the first member of a role in the given order. There must be one.
func pick(members []member, standby bool, order func(a, b member) int) int {
	best := -1
	for i, m := range members {
		if m.standby == standby && (best < 0 || order(m, members[best]) < 0) {
			best = i
		}
	}
	return best
}

func countActive(members []member) (n int) {
	for _, m := range members {
		if !m.standby {
			n++
		}
	}
	return n
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

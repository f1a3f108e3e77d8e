package placement

import (
	"cmp"
	"slices"

	"github.com/muster/muster/api"
)

// claim is a host's place in a group.
type claim struct {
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
	// beside is the number of active claims in its domain, while standbys are promoted.
	beside int
}

// domain is a value of a group's spread label. A held host may have lost the label, and is then in none.
type domain struct {
	value string
	known bool
}

func (g *group) newClaim(name string, h *api.Host, standby bool) claim {
	m := claim{name: name, standby: standby, silent: true, stray: true, unwanted: slices.Contains(g.removeFirst, name), domain: domain{known: g.spreadKey == ""}}
	if h == nil {
		return m
	}
	_, v := g.match(h)
	m.silent, m.stray = !connected(h), v != fits
	m.holdsData, m.endangers = h.Status.Volumes.Any(), m.silent && g.name == api.ControlPlaneGroup
	m.domain = g.domainOf(h)
	return m
}

// crowding counts a group's claims in each domain.
type crowding struct{ all, active map[domain]int }

func crowdingOf(claims []claim) crowding {
	c := crowding{all: map[domain]int{}, active: map[domain]int{}}
	for _, m := range claims {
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

func (c crowding) leavesFirst(a, b claim) int {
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
func (c crowding) roleOf(m claim) map[domain]int {
	if m.standby {
		return c.all
	}
	return c.active
}

func (c crowding) startsFirst(a, b claim) int {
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

// assign adds the fresh hosts to those kept, and gives each its role.
func (g *group) assign(fresh []*api.Host) []Assignment {
	claims := slices.Clone(g.kept)
	for _, h := range fresh {
		m := g.newClaim(h.Name, h, true)
		m.fresh = true
		claims = append(claims, m)
	}
	// With room for all to be active, the order in which they start makes no difference.
	for i := 0; len(claims) <= g.active && i < len(claims); i++ {
		claims[i].standby = false
	}
	crowding := crowdingOf(claims)
	for active := countActive(claims); active > g.active; active-- {
		m := &claims[pick(claims, false, crowding.leavesFirst)]
		m.standby = true
		crowding.active[m.domain]--
	}
	for i := range claims {
		claims[i].beside = crowding.active[claims[i].domain]
	}
	for active := countActive(claims); active < min(g.active, len(claims)); active++ {
		m := &claims[pick(claims, true, crowding.startsFirst)]
		m.standby = false
		crowding.active[m.domain]++
		for i := range claims {
			claims[i].beside += oneIf(claims[i].domain == m.domain)
		}
	}
	slices.SortFunc(claims, func(a, b claim) int {
		return cmp.Or(trueFirst(!a.standby, !b.standby), cmp.Compare(a.name, b.name))
	})
	assignments := make([]Assignment, len(claims))
	for i, m := range claims {
		assignments[i] = Assignment{Host: m.name, Group: g.name, Standby: m.standby}
	}
	return assignments
}

// pick returns the index of the first claim of a role in the given order. There must be one.
func pick(claims []claim, standby bool, order func(a, b claim) int) int {
	best := -1
	for i, m := range claims {
		if m.standby == standby && (best < 0 || order(m, claims[best]) < 0) {
			best = i
		}
	}
	return best
}

func countActive(claims []claim) (n int) {
	for _, m := range claims {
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

package claim

import (
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/departure"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/placement"
)

// replace finds a successor for a host. It leaves the groups as large as they are, so that a spec which the site
// cannot meet holds up no repair.
func (p *proposal) replace(view store.View, old record.Claim) *proposal {
	p.replaced = old.Host
	if p.pickRelease(view, ""); p.refusal != nil {
		return p
	}
	placed := slices.DeleteFunc(departure.Contenders(view, p.held), func(a placement.Assignment) bool { return p.held.ClaimOn(a.Host).IsKept() })
	groups := p.groupsAsHeld(placed)
	others := slices.DeleteFunc(placed, func(a placement.Assignment) bool { return a.Host == old.Host })
	// A standby steps in even if the site has no host to refill its place. That is for the next round.
	if !old.IsStandby() && slices.ContainsFunc(others, func(a placement.Assignment) bool {
		return a.Standby && a.Group == old.Group && record.IsConnected(record.Hosts.Get(view, a.Host))
	}) {
		groups[slices.IndexFunc(groups, func(g api.WorkerGroup) bool { return g.Name == old.Group })].Standby--
	}
	p.choose(view, groups, others)
	return p
}

func (p *proposal) groupsAsHeld(placed []placement.Assignment) []api.WorkerGroup {
	groups := p.cluster.InEffect().Groups()
	for i := range groups {
		groups[i].Count, groups[i].Standby = 0, 0
	}
	for _, held := range placed {
		i := slices.IndexFunc(groups, func(g api.WorkerGroup) bool { return g.Name == held.Group })
		if i < 0 {
			i, groups = len(groups), append(groups, api.WorkerGroup{Name: held.Group})
		}
		if held.Standby {
			groups[i].Standby++
		} else {
			groups[i].Count++
		}
	}
	return groups
}

// finishReplacement switches off a host that is replaced while silent: it may still be running, cut off, beside its successor.
// One that holds data stays on, since that is how its data comes back.
func (p *proposal) finishReplacement(tx *store.Tx, cluster *api.Cluster) error {
	if p.replaced == "" {
		return nil
	}
	if p.next.ClaimOn(p.replaced).IsKept() {
		return record.AddEvent(tx, "Cluster", cluster, record.Event{Reason: "Replacing", Message: "another host joins beside " + p.replaced + ", which holds data and stays"})
	}
	if !record.IsConnected(record.Hosts.Get(tx, p.replaced)) {
		if err := record.OrderRepairPower(tx, p.replaced, api.PowerActionOff); err != nil {
			return err
		}
	}
	return record.AddEvent(tx, "Cluster", cluster, record.Event{Reason: "Replacing", Message: "another host takes the place of " + p.replaced})
}

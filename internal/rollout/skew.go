package rollout

import (
	"github.com/muster/muster/api"
)

// Versions returns the oldest and the newest Release that nodes run, or empty strings if none has been given one.
func Versions(hosts []*Host) (oldest, newest string) {
	for _, h := range hosts {
		for _, setup := range []Setup{h.Runs.API, h.Runs.Controllers, h.Runs.Node} {
			version := setup.Version
			if version != "" && version != oldest && (oldest == "" || api.CompareVersions(version, oldest) < 0) {
				oldest = version
			}
			if version != "" && version != newest && (newest == "" || api.CompareVersions(version, newest) > 0) {
				newest = version
			}
		}
	}
	return oldest, newest
}

func (c *Cluster) target() string { return c.Wanted[api.ControlPlaneGroup].API.Version }

// gates says which tiers may move to the target version.
type gates struct{ api, controllers, node bool }

// openGates moves every API server first, then the controllers, then the nodes. A tier counts as moved once no
// control-plane host is still taking up a change.
func (c *Cluster) openGates() gates {
	target := c.target()
	oldest, newest := Versions(c.Hosts)
	if why := api.VersionObjection(oldest, newest, target); why != "" {
		c.block(api.ReasonBlocked, "the cluster cannot move to "+target+": "+why)
		return gates{}
	}
	// A node that is still taking up the last upgrade, or left before it had, may run the minor version before that.
	if !api.SameMinor(newest, target) && c.first(func(h *Host) bool { return h.IsNode() && (h.IsRestarting() && !c.isSetAside(h) || h.IsLeaving()) }) != nil {
		return gates{}
	}
	if oldest == newest && oldest != target && !c.Saved {
		// It is taken when the upgrade can begin, or it would be days old by then.
		c.out.Snapshot = c.Closed == "" || c.first(func(h *Host) bool { return h.IsUpdating() && !c.defers(h) }) != nil
		return gates{}
	}
	g := gates{api: true, controllers: true, node: true}
	for _, h := range c.those(func(h *Host) bool { return h.IsControlPlane() && !c.isSetAside(h) }) {
		settled := !h.IsRestarting()
		g.controllers = g.controllers && settled && h.Runs.API.Version == target
		g.node = g.node && g.controllers && h.Runs.Controllers.Version == target
	}
	return g
}

// allowed returns as much of what a host should run as the skew permits. New settings wait for the new version, which they may need.
func (c *Cluster) allowed(h *Host, g gates) Setups {
	wanted, known := c.wantedOf(h)
	if !known || h.IsStandby() {
		return h.Runs
	}
	pick := func(runs, wanted Setup, open bool) Setup {
		if open || runs.Version == wanted.Version {
			return wanted
		}
		return runs
	}
	return Setups{
		API:         pick(h.Runs.API, wanted.API, g.api),
		Controllers: pick(h.Runs.Controllers, wanted.Controllers, g.controllers),
		Node:        pick(h.Runs.Node, wanted.Node, g.node),
	}
}

// wantedOf has a kept host whose group has left the spec follow the cluster's version and restarts, with the settings that it has.
func (c *Cluster) wantedOf(h *Host) (wanted Setups, known bool) {
	if wanted, known = c.Wanted[h.Group]; !known && h.IsKept() && c.Wanted != nil {
		wanted, known = Setups{Node: Setup{Version: c.target(), Options: h.Runs.Node.Options, Restarts: c.Restarts}}, true
	}
	if known && c.defers(h) {
		wanted = renewalOf(h, wanted)
	}
	return wanted, known
}

func (c *Cluster) isBehind(h *Host) bool {
	wanted, known := c.wantedOf(h)
	return c.owesReboot(h) || c.isDue(h) || !h.IsStandby() && (known && h.Runs != wanted || !h.IsSetUp())
}

// adopt gives each new host what another of its group runs: that keeps the skew, and spares it a change that is failing.
func (c *Cluster) adopt() {
	// Nothing could start before etcd's first members have their image.
	if c.first(func(h *Host) bool { return h.votes() && c.awaitsImage(h) }) != nil {
		return
	}
	models := map[string]*Host{}
	rank := func(h *Host) int {
		switch {
		case h.IsUpdating() && !h.IsLeaving():
			return 2
		case h.Runs != c.Wanted[h.Group]:
			return 1
		}
		return 0
	}
	var lowest string
	for _, h := range c.those(func(h *Host) bool { return h.IsSetUp() }) {
		if model := models[h.Group]; model == nil || rank(h) < rank(model) {
			models[h.Group] = h
		}
		// The node tier of a control-plane host moves only after every API server and controller has.
		if version := h.Runs.Node.Version; h.IsControlPlane() && (lowest == "" || api.CompareVersions(version, lowest) < 0) {
			lowest = version
		}
	}
	for _, h := range c.those(func(h *Host) bool { return !h.IsSetUp() && !h.IsStandby() && !c.awaitsImage(h) }) {
		wanted, known := c.Wanted[h.Group]
		if model := models[h.Group]; model != nil {
			h.Runs = model.Runs
			h.MarkSetUp()
		} else if known {
			h.MarkSetUp()
			if h.Runs = wanted; h.isWorker() && lowest != "" {
				h.Runs.Node.Version = lowest
			}
		}
		h.Current = false
	}
}

package rollout

import (
	"fmt"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
)

// yields reports whether the host gives up its place in its group, and so in etcd.
func (h *Host) yields() bool { return h.IsLeaving() || h.IsKept() }

// restsKept reports whether a kept host has nothing more to do.
func (h *Host) restsKept() bool {
	return h.IsKept() && !h.IsUpdating() && (h.EtcdPhase() == lifecycle.EtcdWaiting || !h.IsControlPlane())
}

// isAbsent reports whether a kept host is dead and out of etcd.
func (h *Host) isAbsent() bool {
	return h.IsKept() && !h.Connected && !h.Node.Ready && !h.votes() && !h.isAway()
}

// isSetAside reports whether nothing waits for a kept host, and it uses up no budget: it is absent, or broken and replaced for that.
func (c *Cluster) isSetAside(h *Host) bool {
	return h.isAbsent() || h.IsKept() && h.Replacement() == lifecycle.Asked && !h.votes() && (c.hasFailed(h) || !h.IsUpdating() && c.Serving && !h.Node.Ready)
}

// keptGroups returns the groups that have left the spec and still have kept hosts.
func (c *Cluster) keptGroups() (groups []api.WorkerGroup) {
	for _, h := range c.those(func(h *Host) bool { return h.IsKept() }) {
		if named := func(g api.WorkerGroup) bool { return g.Name == h.Group }; !slices.ContainsFunc(c.Groups, named) && !slices.ContainsFunc(groups, named) {
			groups = append(groups, api.WorkerGroup{Name: h.Group})
		}
	}
	return groups
}

// keepData stops the departure of a host that turns out to hold data, and lets a kept one go once it holds none.
func (c *Cluster) keepData() {
	if c.Paused != "" {
		return
	}
	for _, h := range c.Hosts {
		switch {
		case h.IsLeaving() && h.Data != "":
			c.do(h, lifecycle.Keep)
			c.warn(api.ReasonHoldsData, fmt.Sprintf("host %s was leaving, and stays since it %s", h.Name, h.Data))
		case h.IsKept() && h.Data == "" && len(c.out.PowerOff) < mostAtOnce:
			// A silent host may still be running, cut off, the pods that now start elsewhere.
			if c.do(h, lifecycle.Leave); !h.Connected && h.IsReplaced() && !h.isAway() {
				c.out.PowerOff = append(c.out.PowerOff, h.Name)
			}
		}
		if h.isAbsent() && h.IsUpdating() {
			c.do(h, lifecycle.EndUpdate)
		}
	}
}

func (c *Cluster) noteCovered() {
	if h := c.first(func(h *Host) bool { return h.IsKept() && h.IsReplaced() && !h.Connected && !h.isAway() }); h != nil && c.out.Repair.Reason == "" {
		c.noteRepair(api.ReasonCovered, fmt.Sprintf("host %s is dead and %s, so it stays beside the host that has joined for it. "+
			"Bring it back, or give the data up with `muster host erase-volumes %[1]s`", h.Name, h.Data))
	}
}

// catchUp gives hosts that are set aside what all others run by now, so that they hold up no later upgrade. They take it up when they return.
func (c *Cluster) catchUp(g gates) {
	for _, h := range c.those(c.isSetAside) {
		h.Runs = c.allowed(h, g)
	}
}

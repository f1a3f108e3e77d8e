package rollout

import "github.com/muster/muster/internal/lifecycle"

// defers reports whether a closed window keeps changes from a host. One that has been drained or taken down finishes.
// One that restarts may be doing so only to renew its keys, and gets more only if that fails.
func (c *Cluster) defers(h *Host) bool {
	if c.Closed == "" || !h.IsSetUp() || c.isSetAside(h) {
		return false
	}
	return !h.IsUpdating() || h.Update() == lifecycle.Changing && !c.hasFailed(h)
}

func (c *Cluster) owesReboot(h *Host) bool { return h.Reboots < c.Reboots && !c.defers(h) }

// renewalOf returns as much of what a host should run as a closed window permits. New settings may be what mends a host that is failing.
func renewalOf(h *Host, wanted Setups) Setups {
	keep := func(runs, wanted Setup) Setup {
		if h.Problem == "" || runs.Version != wanted.Version {
			wanted.Version, wanted.Options = runs.Version, runs.Options
		}
		return wanted
	}
	return Setups{API: keep(h.Runs.API, wanted.API), Controllers: keep(h.Runs.Controllers, wanted.Controllers), Node: keep(h.Runs.Node, wanted.Node)}
}

package rollout

import (
	"fmt"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/text"
)

// updateHosts has the control plane take up a change first, then the workers, then the gateways and standbys.
func (c *Cluster) updateHosts() {
	for _, h := range c.Hosts {
		if h.IsRestarting() && !h.isAway() && h.Reinstall.Stage != ReinstallFailed && c.isBack(h) {
			c.tell("HostUpdated", h.Name+" is back in service")
			c.do(h, lifecycle.EndUpdate)
		}
	}
	var g gates
	if c.Wanted != nil {
		g = c.openGates()
	}
	for _, class := range []struct {
		has  func(*Host) bool
		most int
	}{
		{(*Host).IsControlPlane, 1},
		{(*Host).isWorker, int(c.Policy.MaxUnavailable)},
		{func(h *Host) bool { return !h.IsNode() }, 1},
	} {
		// A control-plane host that is leaving is updated like any other for as long as it is in etcd.
		hosts := c.those(func(h *Host) bool {
			return class.has(h) && (!h.IsLeaving() || h.Phase() == lifecycle.Leaving && h.votes()) && !c.isSetAside(h)
		})
		for _, h := range hosts {
			c.continueUpdate(h, g)
		}
		if !slices.ContainsFunc(hosts, func(h *Host) bool { return c.isBehind(h) || h.IsUpdating() }) {
			continue
		}
		c.beginUpdates(hosts, class.most, g)
		g.node = false
		// Later classes only finish what they have begun.
		for _, h := range c.those(func(h *Host) bool {
			return !slices.Contains(hosts, h) && h.IsUpdating() && !h.IsControlPlane() && !h.IsLeaving() && !c.isSetAside(h)
		}) {
			c.continueUpdate(h, g)
		}
		return
	}
	c.catchUp(g)
}

// isBack is stricter than isUp: the host must have taken up its present plan, and the steward must have seen it since.
func (c *Cluster) isBack(h *Host) bool {
	return (h.Current || h.PastEtcd && c.lacksSpace(h)) && c.isUp(h) && (!h.IsNode() || c.Seen)
}

func (c *Cluster) isUp(h *Host) bool {
	if c.lacksSpace(h) {
		return h.Connected && h.Etcd.Healthy
	}
	return h.Connected && h.Well && (!h.IsNode() || c.Serving && h.Node.Ready) && (!h.votes() || h.Etcd.Healthy)
}

func (c *Cluster) hasFailed(h *Host) bool {
	if h.Reinstall.Halts() {
		return c.elapsed(h.UpdateSince(), c.Policy.Timeout.Duration+installPatience)
	}
	return h.IsRestarting() && (h.Reinstall.Stage == ReinstallFailed || h.Problem != "" || c.timedOut(h.UpdateSince()))
}

func (c *Cluster) hasWork(h *Host, g gates) bool {
	return c.owesReboot(h) || c.isDue(h) || c.allowed(h, g) != h.Runs
}

func (c *Cluster) continueUpdate(h *Host, g gates) {
	switch h.Update() {
	case lifecycle.Draining:
		if !c.hasWork(h, g) {
			c.do(h, lifecycle.EndUpdate)
		} else if c.Seen && h.Node.Drained && c.mayChange(h) {
			c.change(h, g)
		}
	case lifecycle.Changing, lifecycle.Rebooting, lifecycle.Reinstalling:
		if c.correctReinstall(h); h.isAway() || !h.IsSetUp() {
			return
		}
		// The host is out of service already, so a corrected spec reaches it at once. That goes for another patch release too.
		if lead := h.Runs.API.Version; c.hasFailed(h) && lead != c.target() && c.Wanted != nil {
			g.controllers = g.controllers || api.SameMinor(h.Runs.Controllers.Version, c.target()) && !c.out.Snapshot
			g.node = g.node || api.SameMinor(h.Runs.Node.Version, c.target()) && !c.out.Snapshot
		}
		// Should that mean a restart of its etcd, the agent waits until the others can spare it.
		if next := c.allowed(h, g); next != h.Runs && (h.Problem != "" || c.mayStop(h)) {
			h.Runs, h.Current, h.Problem = next, false, ""
			c.do(h, lifecycle.Correct)
		}
	default:
	}
}

// mayStop asks that every other member is sound. A member that is down already, by the steward's word and its own, cannot make things worse.
func (c *Cluster) mayStop(h *Host) bool {
	if !h.IsControlPlane() || h.EtcdPhase() == lifecycle.EtcdWaiting {
		return true
	}
	if !c.Seen || c.first((*Host).isMoving) != nil {
		return false
	}
	return !h.Etcd.Healthy && !h.Well || len(c.unsound(h)) == 0 && (c.survivesStopOf(h) || len(c.those((*Host).votes)) == 1)
}

// mayChange has a reinstall wait until it is known what the host holds.
func (c *Cluster) mayChange(h *Host) bool {
	return c.mayStop(h) && (c.Counted || !h.IsNode() || !c.isDue(h))
}

func (c *Cluster) change(h *Host, g gates) {
	if c.isDue(h) {
		h.Runs = c.allowed(h, g)
		c.beginReinstall(h, h.OS.Wanted)
		return
	}
	event := lifecycle.Change
	if c.owesReboot(h) {
		event, h.Reboots = lifecycle.Reboot, c.Reboots
	}
	h.Runs, h.Current, h.Problem = c.allowed(h, g), false, ""
	c.do(h, event)
}

func (c *Cluster) beginUpdates(hosts []*Host, most int, g gates) {
	if c.mendEtcdSettings(hosts) {
		return
	}
	var updating int
	var down []*Host
	for _, h := range hosts {
		if c.hasFailed(h) {
			c.blockOnFailure(h)
			return
		}
		if h.IsUpdating() {
			updating++
		} else if !c.isUp(h) {
			down = append(down, h)
		}
	}
	if !c.Seen && slices.ContainsFunc(hosts, (*Host).IsNode) {
		return
	}
	// Hosts that are down anyway go first: the change may be what mends them, and costs nothing there.
	for _, h := range slices.Concat(down, hosts) {
		isDown := slices.Contains(down, h)
		if updating >= most || !isDown && updating+len(down) >= most {
			break
		}
		if h.IsUpdating() || !h.Connected || h.IsJoining() && h.Problem == "" || !c.hasWork(h, g) || !c.mayChange(h) {
			continue
		}
		if down = slices.DeleteFunc(slices.Clone(down), func(o *Host) bool { return o == h }); c.needsDrain(h, g) {
			c.do(h, lifecycle.Drain)
		} else {
			c.change(h, g)
		}
		updating++
	}
	if stuck := slices.DeleteFunc(down, func(h *Host) bool { return h.IsJoining() && h.Connected }); updating == 0 && len(stuck) > 0 && !c.out.Snapshot {
		c.block(api.ReasonBlocked, fmt.Sprintf("the rollout cannot go on while %s is out of service. Bring it back (`muster describe host %s`), or run `muster host replace %[2]s`",
			text.List(names(stuck)), stuck[0].Name))
	}
}

// mendEtcdSettings gives corrected settings to all members at once when none is healthy. One at a time could never form a majority.
func (c *Cluster) mendEtcdSettings(hosts []*Host) (acted bool) {
	if healthy, _ := c.Quorum(); !c.Seen || len(healthy) > 0 {
		return false
	}
	for _, h := range hosts {
		if next := c.allowed(h, gates{}); h.votes() && !h.IsUpdating() && h.Problem != "" && next.API.Options != h.Runs.API.Options {
			h.Runs, acted = next, true
			c.do(h, lifecycle.Change)
		}
	}
	return acted
}

func (c *Cluster) blockOnFailure(h *Host) {
	if h.Reinstall.Stage == ReinstallFailed {
		c.block(api.ReasonHostFailing, h.installFailure())
		return
	}
	why := h.Problem
	if h.Reinstall.Halts() {
		why = fmt.Sprintf("it is not reinstalled after %s (see `muster describe host %s`)", c.Policy.Timeout.Duration+installPatience, h.Name)
	} else if why == "" {
		why = fmt.Sprintf("it is not back after %s (see `muster describe host %s`)", c.Policy.Timeout.Duration, h.Name)
	}
	c.block(api.ReasonHostFailing, fmt.Sprintf("the rollout has stopped at host %s: %s. Correct the spec, mend the host, or run `muster host replace %[1]s`", h.Name, why))
}

// needsDrain is false where pods keep running through the change, or have nowhere else to go.
func (c *Cluster) needsDrain(h *Host, g gates) bool {
	if !h.IsNode() || !h.Node.Ready || !c.Serving || !c.owesReboot(h) && !c.isDue(h) && c.keepsPods(h.Runs.Node.Version, c.allowed(h, g).Node.Version) {
		return false
	}
	return c.first(func(o *Host) bool {
		return o != h && o.IsNode() && o.Node.Ready && !o.IsParked() && !o.IsLeaving() && (o.isWorker() || h.IsControlPlane())
	}) != nil
}

func (c *Cluster) keepsPods(from, to string) bool {
	return from == to || api.KubernetesOf(from) == api.KubernetesOf(to) && c.KeepsPods != nil && c.KeepsPods(from, to)
}

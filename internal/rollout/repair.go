package rollout

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
)

const (
	// In any repairWindow a host is repaired at most once, and a cluster at most leastRepairs times, or a fifth of its hosts.
	repairWindow = time.Hour
	leastRepairs = 3
	// mostAtOnce bounds the reboots and reinstalls of one step.
	mostAtOnce = 4
	// recount is how often a cluster with a silent host looks at the rest of the site.
	recount = 2 * time.Second
)

// Silence counts the hosts that should be heard from, and those of them that are not.
type Silence struct{ Silent, Of int }

// IsMass reports whether so many hosts are silent that the network or the managers are the likelier cause.
func (s Silence) IsMass() bool { return s.Silent >= 3 && 5*s.Silent > s.Of }

func (c *Cluster) repair() {
	c.repairMembers()
	for _, h := range c.Hosts {
		if h.Connected && !h.IsLeaving() {
			h.DeadSince = time.Time{}
			// The group sheds a host for one that was covered, so that one must serve first.
			if h.Replacement() == lifecycle.Died && (!h.IsKept() || c.isUp(h)) {
				c.do(h, lifecycle.Reprieve)
			}
		} else if h.isAway() && !h.DeadSince.IsZero() {
			c.noteRepair(api.ReasonRepairPending, "host "+h.Name+" was dead, and is being reinstalled")
		}
	}
	for _, group := range slices.Concat(c.Groups, c.keptGroups()) {
		hosts := c.those(func(h *Host) bool {
			return h.Group == group.Name && !h.IsLeaving() && !h.Drain && !h.isAway() && (!h.IsKept() || !h.IsReplaced())
		})
		silent := slices.DeleteFunc(slices.Clone(hosts), func(h *Host) bool { return h.Connected })
		if len(silent) == 0 {
			continue
		}
		c.elapsed(c.now, recount)
		halt := c.haltFor(group.Name, Silence{len(silent), len(hosts)})
		for _, h := range silent {
			if halt != "" {
				// The delay starts again when the halt is over.
				c.withdrawRepair(h)
				c.noteRepair(api.ReasonRepairHalted, halt)
			} else {
				c.repairHost(h, &group.HostGroup)
			}
		}
	}
}

func (c *Cluster) withdrawRepair(h *Host) {
	if h.DeadSince = (time.Time{}); h.Replacement() == lifecycle.Died {
		c.do(h, lifecycle.Reprieve)
	}
}

func (c *Cluster) haltFor(group string, silence Silence) string {
	mend := "so the cause may be the network. Have an administrator look into that, and cordon idle hosts that are dead"
	if silent := c.first(func(h *Host) bool { return !h.Connected && h.Group == group && !h.IsReplaced() }); silent != nil {
		mend += ". If " + silent.Name + " is dead, run `muster host replace " + silent.Name + "`"
	}
	switch {
	case c.Paused != "":
		return "repair is halted: " + c.Paused
	case silence.IsMass():
		return fmt.Sprintf("repair is halted: %d of the %d hosts of group %s are silent, %s", silence.Silent, silence.Of, group, mend)
	case c.Site().IsMass():
		return "repair is halted: more than a fifth of the site's hosts are silent, " + mend
	}
	return ""
}

// noteRepair keeps the first note, but one that needs an operator comes before one that does not.
func (c *Cluster) noteRepair(reason, message string) {
	if old := c.out.Repair.Reason; old == "" || old == api.ReasonRepairPending && reason != old {
		c.out.Repair = Note{Reason: reason, Message: message}
	}
}

func (c *Cluster) repairHost(h *Host, group *api.HostGroup) {
	steward := c.first(func(h *Host) bool { return h.IsControlPlane() && h.Connected && h.EtcdPhase() == lifecycle.EtcdVoting })
	visible := steward != nil && c.Seen && c.Serving && c.Host(c.Steward) != nil && c.Host(c.Steward).Connected
	mode, after := group.RepairPolicy()
	if h.IsKept() && mode == api.RepairReplace {
		// It has no place for another host to take.
		mode = api.RepairReboot
	}
	switch {
	case h.OS.Failure != "" && !h.IsReplaced():
		// Its disk may be half written, and a bad image would use up one successor after another.
		c.noteRepair(api.ReasonRepairHalted, h.installFailure())
		return
	case h.IsBooting() && !c.timedOut(h.UpdateSince()):
		return
	case !h.IsNode():
	case visible && h.Node.Ready:
		c.withdrawRepair(h)
		return
	case visible:
	case steward != nil && (!c.Seen || c.Serving):
		// A steward is about to say how the Node is.
		return
	case mode == api.RepairReplace:
		// No Node's state can be had, and the host may well be at work.
		mode = api.RepairReboot
	}
	if h.DeadSince.IsZero() {
		h.DeadSince = c.now
	}
	dead := "host " + h.Name + " is dead"
	if mode == api.RepairReinstall {
		if why := c.whyNotReinstall(h); why != "" {
			mode, dead = api.RepairReboot, dead+" (and is not reinstalled, since "+why+")"
		}
	}
	byHand := fmt.Sprintf("Bring it back, or run `muster host replace %s`", h.Name)
	switch {
	case h.IsReplaced():
		c.noteRepair(api.ReasonRepairPending, dead+", and waits for a host to take its place")
	case mode == api.RepairNone:
		c.noteRepair(api.ReasonRepairHalted, fmt.Sprintf("%s, and its group's repair mode is none. %s", dead, byHand))
	case mode == api.RepairReboot && !h.HasBMC:
		c.noteRepair(api.ReasonRepairHalted, fmt.Sprintf("%s, and has no BMC to reboot it by. %s", dead, byHand))
	case mode == api.RepairReinstall && h.losesData():
		c.noteRepair(api.ReasonHoldsData, fmt.Sprintf("%s, and is not reinstalled, since it %s. Bring it back (`muster host power cycle %s` may do), "+
			"or give that data up with `muster host erase-volumes %[3]s`, which leaves the host's other volumes as they are", dead, h.OS.Data, h.Name))
	case !c.elapsed(h.DeadSince, after):
		c.noteRepair(api.ReasonRepairPending, fmt.Sprintf("%s; Muster will %s it at %s", dead, h.remedy(mode), clock(h.DeadSince.Add(after))))
	case h.votes() && steward != nil && (!c.Seen || h.Etcd.Healthy && !c.survivesStopOf(h)):
		c.noteRepair(api.ReasonRepairHalted, dead+", but etcd may still need its member for a majority. Mend the other control-plane hosts first")
	default:
		c.carryOutRepair(h, mode, dead, byHand)
	}
}

// whyNotReinstall says why a dead host is only rebooted, or returns "".
func (c *Cluster) whyNotReinstall(h *Host) string {
	switch why, _ := c.Unfit(h.Name, h.OS.Image); {
	case why != "":
		return why
	case h.Update() == lifecycle.Reinstalling:
		return "it has not served after its last reinstall"
	case h.OS.Data != "" && h.awaitsErasure():
		return "it " + h.OS.Data
	}
	return ""
}

func (c *Cluster) repairsByReinstall(h *Host) bool {
	return slices.ContainsFunc(c.Groups, func(g api.WorkerGroup) bool { return g.Name == h.Group && g.Repair.Mode == api.RepairReinstall })
}

func (h *Host) remedy(mode api.RepairMode) string {
	if mode == api.RepairReplace && h.Data != "" {
		return "cover"
	}
	return string(mode)
}

func (c *Cluster) carryOutRepair(h *Host, mode api.RepairMode, dead, byHand string) {
	recent := slices.DeleteFunc(slices.Clone(c.Repairs), func(r Repair) bool { return c.elapsed(r.At, repairWindow) })
	// A reboot that did not help does not stand in the way of a replacement.
	if i := slices.IndexFunc(recent, func(r Repair) bool { return r.Host == h.Name }); i >= 0 && mode != api.RepairReplace {
		tried := fmt.Sprintf("host %s was rebooted at %s and is not back", h.Name, clock(recent[i].At))
		if c.repairsByReinstall(h) {
			tried = fmt.Sprintf("%s, and was repaired at %s", dead, clock(recent[i].At))
		}
		c.noteRepair(api.ReasonRepairPending, fmt.Sprintf("%s; Muster tries again at %s. %s", tried, clock(recent[i].At.Add(repairWindow)), byHand))
		return
	}
	if most := max(leastRepairs, len(c.Hosts)/5); len(recent) >= most {
		c.noteRepair(api.ReasonRepairHalted, fmt.Sprintf("host %s is dead, but the cluster has had its %d repairs of an hour; the next is at %s. %s",
			h.Name, most, clock(recent[0].At.Add(repairWindow)), byHand))
		return
	}
	if len(c.out.PowerCycle)+len(c.out.Reinstall) >= mostAtOnce {
		c.noteRepair(api.ReasonRepairPending, "host "+h.Name+" is dead, and is next to be repaired")
		return
	}
	c.Repairs = append(recent, Repair{Host: h.Name, At: c.now})
	switch mode {
	case api.RepairReboot:
		c.out.PowerCycle = append(c.out.PowerCycle, h.Name)
	case api.RepairReinstall:
		c.beginReinstall(h, h.OS.Image)
		c.orderReinstall(h)
	default:
		c.do(h, lifecycle.PronounceDead)
	}
	message := fmt.Sprintf("%s, so Muster will %s it", dead, h.remedy(mode))
	c.warn("Repairing", message)
	c.noteRepair(api.ReasonRepairPending, message)
}

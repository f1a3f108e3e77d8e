package rollout

import (
	"fmt"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
)

// rejoinWindow is how long a member that has rejoined unasked is left to an operator, should it lose its data again.
const rejoinWindow = 24 * time.Hour

// CanSpare reports whether a majority of etcd's present members is sound without a host's. Unless so, it names those that are not.
func (c *Cluster) CanSpare(h *Host) (spared bool, unsound []string) {
	return c.survivesStopOf(h), names(c.unsound(h))
}

// repairMembers asks for fresh data for the members that have lost theirs. Without a majority beside one, what it held may be on no other.
func (c *Cluster) repairMembers() {
	for _, h := range c.those(func(h *Host) bool { return h.LostEtcdData && h.Connected && h.votes() && !h.yields() }) {
		lost := "the etcd member on " + h.Name + " has lost its data"
		switch {
		case h.NeedsFreshEtcd() || h.EtcdPhase() != lifecycle.EtcdVoting:
			c.noteRepair(api.ReasonRepairPending, lost+", and joins anew")
		case c.Paused != "":
			c.noteRepair(api.ReasonRepairHalted, lost+", and "+c.Paused)
		case h.Drain:
			c.noteRepair(api.ReasonRepairHalted, fmt.Sprintf("%s, and is left alone while the host is drained. Whoever has drained it can run `muster host uncordon %s`", lost, h.Name))
		case !h.RejoinedAt.IsZero() && !c.elapsed(h.RejoinedAt, rejoinWindow):
			c.noteRepair(api.ReasonRepairHalted, fmt.Sprintf("%s again, after it was given fresh data at %s. Have its disk checked, "+
				"and run `muster host rejoin %s` or `muster host replace %[3]s`", lost, clock(h.RejoinedAt), h.Name))
		case !c.Seen || h.Etcd.Healthy:
		case !c.survivesStopOf(h):
			c.noteRepair(api.ReasonRepairHalted, lost+", and no majority of healthy members is there to take it from. See the condition Quorum")
		default:
			h.RejoinedAt = c.now
			c.do(h, lifecycle.AskFreshEtcd)
			c.warn("MemberDataLost", lost+", so it joins anew and takes the data from the others")
			c.noteRepair(api.ReasonRepairPending, lost+", and joins anew")
		}
	}
}

// beginRejoin takes one member out that needs fresh data, and reports whether it did. It then joins like any that waits.
// One that works goes last, and only once no other waits to join.
func (c *Cluster) beginRejoin(anyWaits bool) bool {
	due := c.those(func(h *Host) bool { return h.votes() && h.NeedsFreshEtcd() && !h.yields() })
	if len(due) == 0 {
		return false
	}
	if len(c.those((*Host).votes)) < 3 && len(c.those(func(h *Host) bool { return h.IsControlPlane() && !h.yields() })) < 3 {
		for _, h := range due {
			c.do(h, lifecycle.KeepEtcdData)
			c.warn("RejoinDropped", h.Name+" keeps its etcd data, since the control plane has shrunk and cannot spare it")
		}
		return false
	}
	for _, sound := range []bool{false, true} {
		for _, h := range due {
			if h.isSound() == sound && (!sound || h.Connected && (!anyWaits || h.Etcd.Corrupt)) && c.survivesStopOf(h) && c.mayRemove(h) {
				c.step(h, lifecycle.Retire)
				return true
			}
		}
	}
	if unsound := c.unsound(due[0]); len(unsound) > 0 && !unsound[0].IsUpdating() {
		c.block(api.ReasonBlocked, fmt.Sprintf("%s gets no fresh etcd data while %s", due[0].Name, unwell(unsound)))
	}
	return false
}

// Readdress has a host restart at the new address that its claim has been given. For a member of an etcd that has run, that is a change
// of membership, which keeps a steward with older orders from taking it back.
func Readdress(c *Cluster, h *Host, hasRun bool, now time.Time) error {
	if c.now = now; h.IsControlPlane() && (hasRun || c.Step > 0) {
		c.Step++
	}
	c.do(h, lifecycle.ChangeAddress)
	return c.out.Fault
}

// lacksSpace reports whether a member is judged by its etcd alone. An API server may not start while etcd is full, and the
// larger quota that ends that must reach every member. An upgrade still waits for each API server.
func (c *Cluster) lacksSpace(h *Host) bool {
	if !c.EtcdIsFull || !h.votes() {
		return false
	}
	oldest, newest := Versions(c.Hosts)
	return oldest == newest && newest == c.target()
}

package rollout

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/text"
)

func (h *Host) votes() bool {
	return h.IsControlPlane() && h.EtcdPhase().Votes()
}

// isSound is false for a member that may be about to go down, however well it was when last seen.
func (h *Host) isSound() bool { return h.Etcd.Healthy && !h.IsRestarting() && !h.OS.UnderWay }

func (h *Host) isMoving() bool {
	return h.IsControlPlane() && h.EtcdPhase() != lifecycle.EtcdVoting && h.EtcdPhase() != lifecycle.EtcdWaiting
}

// Quorum returns the voting members that were last seen healthy, and those that were not.
func (c *Cluster) Quorum() (healthy, others []string) {
	for _, h := range c.those((*Host).votes) {
		if h.Etcd.Healthy {
			healthy = append(healthy, h.Name)
		} else if h.Etcd.Listed || h.EtcdPhase() != lifecycle.EtcdRemoving {
			others = append(others, h.Name)
		}
	}
	return healthy, others
}

// hasQuorum goes by etcd's own members, which may differ from the stored ones. Only one that follows a leader is healthy.
func (c *Cluster) hasQuorum() bool {
	return c.first(func(h *Host) bool { return h.Etcd.Healthy }) != nil
}

// unsound returns the voting members, but for one, that cannot be counted on.
func (c *Cluster) unsound(but *Host) []*Host {
	return c.those(func(h *Host) bool { return h != but && h.votes() && !h.isSound() })
}

// survivesStopOf reports whether a majority is left while a member is down and still counts.
func (c *Cluster) survivesStopOf(h *Host) bool {
	voters := len(c.those((*Host).votes))
	return 2*(voters-1-len(c.unsound(h))) > voters
}

// mayRemove holds a sound member to more than a majority of the rest: all that stay must be sound and serving.
func (c *Cluster) mayRemove(h *Host) bool {
	rest := len(c.those((*Host).votes)) - 1
	if 2*(rest-len(c.unsound(h))) <= rest {
		return false
	}
	return !h.isSound() || c.first(func(o *Host) bool { return o != h && o.votes() && !o.yields() && (!o.isSound() || o.IsJoining()) }) == nil
}

// step changes etcd's membership.
func (c *Cluster) step(h *Host, event lifecycle.Event) {
	c.Step++
	if c.do(h, event); event == lifecycle.AddMember {
		h.EtcdData = c.Step
	}
}

// changeMembers takes at most one step, and reports whether it did.
func (c *Cluster) changeMembers() bool {
	if !c.Seen || !c.hasQuorum() {
		return false
	}
	step := c.Step
	if h := c.first((*Host).isMoving); h != nil {
		c.carryOn(h)
	} else {
		c.beginMove()
	}
	return c.Step != step
}

func (c *Cluster) carryOn(h *Host) {
	joining := h.EtcdPhase() == lifecycle.EtcdAdding || h.EtcdPhase() == lifecycle.EtcdLearning
	switch {
	case h.EtcdPhase() == lifecycle.EtcdLearning && h.Etcd.Listed && !h.Etcd.Learner:
		c.step(h, lifecycle.Promote)
		c.tell("MemberJoined", h.Name+" has caught up, and votes in etcd")
	case joining && (h.yields() || c.timedOut(h.EtcdSince())):
		c.step(h, lifecycle.Abandon)
		if !h.yields() {
			c.warn("MemberAbandoned", fmt.Sprintf("%s did not join etcd in %s, and is taken out again", h.Name, c.Policy.Timeout.Duration))
		}
	case h.EtcdPhase() == lifecycle.EtcdAdding && h.Etcd.Listed:
		c.step(h, lifecycle.Learn)
	case joining:
	case !h.Etcd.Listed:
		abandoned := h.EtcdPhase() == lifecycle.EtcdAbandoning
		if c.step(h, lifecycle.MemberGone); !abandoned {
			c.tell("MemberLeft", h.Name+" has left etcd")
		}
	case h.EtcdPhase() == lifecycle.EtcdAbandoning:
	case !c.mayRemove(h), !h.yields() && h.NeedsFreshEtcd() && !c.survivesStopOf(h):
		// Another member has failed meanwhile, and may have to go first.
		c.step(h, lifecycle.Reinstate)
	case h.EtcdPhase() == lifecycle.EtcdRetiring && (h.Current || !h.Connected || !h.Etcd.Healthy || h.Etcd.Corrupt || c.timedOut(h.EtcdSince())):
		c.step(h, lifecycle.RemoveMember)
	}
}

// beginMove removes a failed member before it adds one, since a new member raises the majority that is needed.
// A sound member goes only once its successor votes.
func (c *Cluster) beginMove() {
	if h := c.first(func(h *Host) bool { return h.votes() && !h.Etcd.Listed }); h != nil {
		c.step(h, lifecycle.MemberGone)
		c.warn("MemberLost", h.Name+" is no member of etcd any more, and will join again")
		return
	}
	voters := c.those((*Host).votes)
	surplus := len(voters) > len(c.those(func(h *Host) bool { return h.IsControlPlane() && !h.yields() }))
	for _, sound := range []bool{false, true} {
		for _, h := range voters {
			if h.yields() && h.isSound() == sound && (surplus && c.Wanted != nil || !sound) && c.mayRemove(h) {
				c.step(h, lifecycle.Retire)
				return
			}
		}
	}
	waiting := c.those(func(h *Host) bool { return h.IsControlPlane() && h.EtcdPhase() == lifecycle.EtcdWaiting && !h.yields() })
	if c.beginRejoin(len(waiting) > 0) {
		return
	}
	if len(waiting) == 0 && !surplus {
		return
	}
	if unsound := c.unsound(nil); len(unsound) > 0 {
		if !slices.ContainsFunc(unsound, func(h *Host) bool { return h.IsUpdating() }) {
			c.block(api.ReasonBlocked, "etcd's members cannot change while "+unwell(unsound))
		}
		return
	}
	// One leaves for each that has joined, or replacing them all would double the members.
	if !surplus {
		c.beginJoin(waiting, len(voters))
	}
}

func unwell(members []*Host) string {
	first, command := members[0], "`muster host replace "+members[0].Name+"`"
	if first.Connected && !first.yields() && !first.NeedsFreshEtcd() {
		command = "`muster host rejoin " + first.Name + "` or " + command
	}
	return fmt.Sprintf("%s is unwell. Bring it back, or run %s", text.List(names(members)), command)
}

func (c *Cluster) beginJoin(waiting []*Host, voters int) {
	isFit := func(h *Host) bool { return h.Connected && h.Current && !h.IsUpdating() }
	// Two members are worse than one, so the second joins only when the third is ready to follow.
	if voters == 1 && len(waiting) > 1 && len(slices.DeleteFunc(slices.Clone(waiting), func(h *Host) bool { return !isFit(h) })) < 2 {
		return
	}
	for _, h := range waiting {
		if isFit(h) && c.timedOut(h.EtcdSince()) {
			c.step(h, lifecycle.AddMember)
			return
		}
	}
	if i := slices.IndexFunc(waiting, isFit); i >= 0 {
		h := waiting[i]
		c.block(api.ReasonHostFailing, fmt.Sprintf("%s did not join etcd, and tries again at %s. See `muster host logs %[1]s etcd`, or run `muster host replace %[1]s`",
			h.Name, clock(h.EtcdSince().Add(c.Policy.Timeout.Duration))))
	}
}

func clock(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// Restore makes one host etcd's only member, under a new number for its data. The others then join it anew.
func Restore(c *Cluster, seed *Host) error {
	for _, h := range c.those((*Host).IsControlPlane) {
		c.do(h, lifecycle.DiscardEtcd)
	}
	c.step(seed, lifecycle.SeedEtcd)
	c.Steward, seed.EtcdData = seed.Name, c.Step
	return c.out.Fault
}

package rollout

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/text"
)

func (h *Host) votes() bool {
	return h.IsControlPlane() && (h.EtcdPhase == Voting || h.EtcdPhase == Retiring || h.EtcdPhase == Removing)
}

// isSound is false for a member that may be about to go down, however well it was when last seen.
func (h *Host) isSound() bool { return h.Etcd.Healthy && h.Turn != Changing && h.Turn != Rebooting }

func (h *Host) isMoving() bool {
	return h.IsControlPlane() && h.EtcdPhase != Voting && h.EtcdPhase != Waiting
}

// Quorum returns the voting members that were last seen healthy, and those that were not.
func (c *Cluster) Quorum() (healthy, others []string) {
	for _, h := range c.those((*Host).votes) {
		if h.Etcd.Healthy {
			healthy = append(healthy, h.Name)
		} else if h.Etcd.Listed || h.EtcdPhase != Removing {
			others = append(others, h.Name)
		}
	}
	return healthy, others
}

// hasQuorum goes by etcd's own members, which may differ from the seats: only one that follows a leader is healthy.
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
	return !h.isSound() || c.first(func(o *Host) bool { return o.votes() && !o.yields() && (!o.isSound() || o.Joining) }) == nil
}

func (c *Cluster) seat(h *Host, phase EtcdPhase) {
	c.Step++
	h.EtcdPhase, h.EtcdPhaseSince = phase, c.now
	if phase == Adding {
		h.EtcdData, h.Joining = c.Step, true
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
	joining := h.EtcdPhase == Adding || h.EtcdPhase == Learning
	switch {
	case h.EtcdPhase == Learning && h.Etcd.Listed && !h.Etcd.Learner:
		c.seat(h, Voting)
		c.tell("MemberJoined", h.Name+" has caught up, and votes in etcd")
	case joining && (h.yields() || c.timedOut(h.EtcdPhaseSince)):
		// Only a host that is Learning can have been promoted. The steward clears away any other learner unasked.
		c.seat(h, map[EtcdPhase]EtcdPhase{Adding: Waiting, Learning: Abandoning}[h.EtcdPhase])
		if !h.yields() {
			c.warn("MemberAbandoned", fmt.Sprintf("%s did not join etcd in %s, and is taken out again", h.Name, c.Policy.Timeout.Duration))
		}
	case h.EtcdPhase == Adding && h.Etcd.Listed:
		c.seat(h, Learning)
	case joining:
	case !h.Etcd.Listed:
		abandoned := h.EtcdPhase == Abandoning
		if c.seat(h, Waiting); !abandoned {
			// It has failed at nothing, so it need not wait should it be wanted again.
			h.EtcdPhaseSince = time.Time{}
			c.tell("MemberLeft", h.Name+" has left etcd")
		}
	case h.EtcdPhase == Abandoning:
	case !c.mayRemove(h):
		// Another member has failed meanwhile, and may have to go first.
		c.seat(h, Voting)
	case h.EtcdPhase == Retiring && (h.Current || !h.Connected || !h.Etcd.Healthy || c.timedOut(h.EtcdPhaseSince)):
		c.seat(h, Removing)
	}
}

// beginMove removes a failed member before it adds one, since a new member raises the majority that is needed.
// A sound member goes only once its successor votes.
func (c *Cluster) beginMove() {
	if h := c.first(func(h *Host) bool { return h.votes() && !h.Etcd.Listed }); h != nil {
		c.seat(h, Waiting)
		h.EtcdPhaseSince = time.Time{}
		c.warn("MemberLost", h.Name+" is no member of etcd any more, and will join again")
		return
	}
	voters := c.those((*Host).votes)
	surplus := len(voters) > len(c.those(func(h *Host) bool { return h.IsControlPlane() && !h.yields() }))
	for _, sound := range []bool{false, true} {
		for _, h := range voters {
			if h.yields() && h.isSound() == sound && (surplus && c.Wanted != nil || !sound) && c.mayRemove(h) {
				c.seat(h, Retiring)
				return
			}
		}
	}
	waiting := c.those(func(h *Host) bool { return h.IsControlPlane() && h.EtcdPhase == Waiting && !h.yields() })
	if len(waiting) == 0 && !surplus {
		return
	}
	if unsound := c.unsound(nil); len(unsound) > 0 {
		if !slices.ContainsFunc(unsound, func(h *Host) bool { return h.Turn != "" }) {
			c.block(api.ReasonBlocked, fmt.Sprintf("etcd's members cannot change while %s is unwell. Bring it back, or run `muster host replace %s`",
				text.List(names(unsound)), unsound[0].Name))
		}
		return
	}
	// One leaves for each that has joined, or replacing them all would double the members.
	if !surplus {
		c.beginJoin(waiting, len(voters))
	}
}

func (c *Cluster) beginJoin(waiting []*Host, voters int) {
	isFit := func(h *Host) bool { return h.Connected && h.Current && h.Turn == "" }
	// Two members are worse than one, so the second joins only when the third is ready to follow.
	if voters == 1 && len(waiting) > 1 && len(slices.DeleteFunc(slices.Clone(waiting), func(h *Host) bool { return !isFit(h) })) < 2 {
		return
	}
	for _, h := range waiting {
		if isFit(h) && c.timedOut(h.EtcdPhaseSince) {
			c.seat(h, Adding)
			return
		}
	}
	if i := slices.IndexFunc(waiting, isFit); i >= 0 {
		h := waiting[i]
		c.block(api.ReasonHostFailing, fmt.Sprintf("%s did not join etcd, and tries again at %s. See `muster host logs %[1]s etcd`, or run `muster host replace %[1]s`",
			h.Name, clock(h.EtcdPhaseSince.Add(c.Policy.Timeout.Duration))))
	}
}

func clock(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// Restore makes one host etcd's only member, under a new number for its data. The others then join it anew.
func Restore(c *Cluster, seed *Host) {
	c.Step++
	c.Steward = seed.Name
	for _, h := range c.those((*Host).IsControlPlane) {
		h.EtcdPhase, h.EtcdPhaseSince = Waiting, time.Time{}
	}
	seed.EtcdPhase, seed.EtcdData, seed.Joining = Voting, c.Step, true
}

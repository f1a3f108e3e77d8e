package rollout

import (
	"fmt"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
)

// installPatience is what an install may take on top of the rollout's timeout. Each of its steps has a deadline of its own,
// so this is for one that cannot begin.
const installPatience = time.Hour

// OS is a host's operating system, as far as Muster has to do with it.
type OS struct {
	// Wanted is its group's image. Image is what Muster has installed, and empty if a failed install may have written over that.
	Wanted, Image string
	// UnderWay is true while an order to install the host stands. Ordered is the image of that order, or of one that has met with a Failure.
	UnderWay         bool
	Ordered, Failure string
	// Quarantined is true after a failure that only an administrator may get past.
	Quarantined bool
	// Data says what a reinstall would erase, and is empty if there is nothing.
	Data string
}

// needsImage leaves out a host that is to leave once its data is given up: the order that gives up a part of it gives up all there.
func (h *Host) needsImage() bool {
	return h.OS.Wanted != "" && h.OS.Wanted != h.OS.Image && !h.IsLeaving() && (h.OS.Data == "" || !h.awaitsErasure())
}

func (h *Host) awaitsErasure() bool { return h.IsKept() || h.Replacement() == lifecycle.Asked }

// isDue reports whether the host needs its group's image, and nothing but its turn stands in the way.
func (c *Cluster) isDue(h *Host) bool {
	return h.needsImage() && !h.OS.UnderWay && !c.defers(h) && c.obstacle(h, h.OS.Wanted).Reason == ""
}

// obstacle says why a host cannot be given an image, or is zero. An order that has failed is never repeated unasked.
func (c *Cluster) obstacle(h *Host, image string) Note {
	if h.OS.Failure != "" && (h.OS.Ordered == image || h.OS.Quarantined) {
		return Note{Reason: api.ReasonHostFailing, Message: h.installFailure()}
	}
	if why, remedy := c.Unfit(h.Name, image); why != "" {
		return Note{Reason: api.ReasonBlocked, Message: fmt.Sprintf("host %s cannot be reinstalled with %s, since %s. %s", h.Name, image, why, remedy)}
	}
	if h.losesData() {
		return Note{Reason: api.ReasonHoldsData, Message: fmt.Sprintf("host %s is not reinstalled, since it %s. Move that data to volumes of the class local, "+
			"or give it up with `muster host erase-volumes %[1]s`, which leaves the host's other volumes as they are", h.Name, h.OS.Data)}
	}
	return Note{}
}

func (h *Host) losesData() bool {
	return h.OS.Data != "" && h.IsSetUp() && !h.Reinstall.GivenUp
}

func (h *Host) installFailure() string {
	return fmt.Sprintf("the reinstall of host %s with %s has failed: %s. Have an administrator mend that and run `muster host install %[1]s`, "+
		"or run `muster host replace %[1]s`", h.Name, h.OS.Ordered, h.OS.Failure)
}

// isAway reports whether the host is silent, or about to be, only because it is being installed.
func (h *Host) isAway() bool { return h.OS.UnderWay || h.Reinstall.Halts() }

func (c *Cluster) beginReinstall(h *Host, image string) {
	c.do(h, lifecycle.Reinstall)
	h.Reinstall.Number++
	h.Reinstall.Image, h.Reinstall.Stage, h.Current, h.Problem = image, ReinstallHalting, false, ""
}

// moveTo gives the host its full time again, and a plan of which it has not spoken yet.
func (c *Cluster) moveTo(h *Host, stage ReinstallStage) {
	if h.Reinstall.Stage != stage {
		h.Reinstall.Stage, h.Current, h.Problem = stage, false, ""
		c.do(h, lifecycle.Correct)
	}
}

func (c *Cluster) orderReinstall(h *Host) {
	c.moveTo(h, ReinstallOrdered)
	h.OS.UnderWay, h.OS.Ordered, h.OS.Failure = true, h.Reinstall.Image, ""
	c.out.Reinstall = append(c.out.Reinstall, h.Name)
}

// followReinstalls carries on with those that have begun. It does so in a paused cluster too, where a halted host would otherwise stay down.
func (c *Cluster) followReinstalls() {
	for _, h := range c.Hosts {
		switch {
		case h.Update() != lifecycle.Reinstalling:
			// That is so after a correction was called off, or the site was restored.
			if h.OS.Failure != "" && !h.yields() {
				c.do(h, lifecycle.Reinstall)
				h.Reinstall.Image, h.Reinstall.Stage = h.OS.Ordered, ReinstallFailed
			}
		case h.Reinstall.Stage == ReinstallHalting:
			c.followHalt(h)
		case h.OS.UnderWay:
			c.moveTo(h, ReinstallOrdered)
		case h.OS.Failure != "":
			c.moveTo(h, ReinstallFailed)
		case !h.IsSetUp() && !h.IsStandby():
			c.do(h, lifecycle.EndUpdate)
		default:
			c.moveTo(h, ReinstallDone)
		}
	}
}

// followHalt is the last look before the power is cut. A host that may no longer go is put back to work, and waits for another turn.
func (c *Cluster) followHalt(h *Host) {
	spared := c.mayCut(h)
	switch overdue := c.timedOut(h.UpdateSince()); {
	case !c.isDue(h), !spared && (c.Seen || overdue):
		// Its etcd may have stopped since it was last heard of, so it counts as restarting until it is seen to be back.
		if c.do(h, lifecycle.EndUpdate); h.IsSetUp() && h.votes() && h.Connected {
			h.Current, h.Problem = false, ""
			c.do(h, lifecycle.Change)
		}
	case !spared, h.IsSetUp() && h.Connected && !h.Current && !overdue:
	case len(c.out.Reinstall) == mostAtOnce:
		c.out.Wake = c.now
	default:
		h.Reinstall.Image = h.OS.Wanted
		c.orderReinstall(h)
	}
}

// mayCut is mayStop for a host that may be down already. An only member that is has no steward to vouch for it.
func (c *Cluster) mayCut(h *Host) bool {
	return !h.IsSetUp() || c.mayStop(h) || h.votes() && len(c.those((*Host).votes)) == 1
}

// correctReinstall is for a host whose reinstall has failed, or whose new system does not serve. It is out of service already,
// so a corrected image reaches it at once. One that still runs the system which its group now wants needs none.
func (c *Cluster) correctReinstall(h *Host) {
	switch {
	case h.Update() != lifecycle.Reinstalling || !c.hasFailed(h) || h.isAway():
	case c.isDue(h):
		if c.mayCut(h) {
			c.beginReinstall(h, h.OS.Wanted)
		}
	case h.OS.Failure != "" && !h.OS.Quarantined && h.Connected && !h.needsImage() && len(c.out.Withdraw) < mostAtOnce:
		h.OS.Failure, c.out.Withdraw = "", append(c.out.Withdraw, h.Name)
		c.moveTo(h, ReinstallDone)
	}
}

// awaitsImage reports whether a new host is to get its group's image before it is given work.
func (c *Cluster) awaitsImage(h *Host) bool {
	return !h.IsSetUp() && !h.IsStandby() && (h.Update() == lifecycle.Reinstalling || c.isDue(h))
}

// reinstallNew uses up no budget, since those hosts serve nobody yet. One that is off is first switched on, as for any claim.
func (c *Cluster) reinstallNew() {
	for _, h := range c.those(c.awaitsImage) {
		if h.Connected && !h.IsUpdating() {
			c.beginReinstall(h, h.OS.Wanted)
		}
	}
}

// settleReinstalls forgets what belongs to a reinstall that is over or called off, so that no order to give up data lies in wait for the next.
func (c *Cluster) settleReinstalls() {
	for _, h := range c.Hosts {
		if h.Update() != lifecycle.Reinstalling {
			h.Reinstall = Reinstall{Number: h.Reinstall.Number, GivenUp: h.Reinstall.GivenUp && h.Reinstall.Stage != ReinstallDone}
		}
		wanted := (h.needsImage() || !h.Connected && c.repairsByReinstall(h)) && !h.awaitsErasure() && !h.IsLeaving()
		h.Reinstall.GivenUp = h.Reinstall.GivenUp && (wanted || h.Update() == lifecycle.Reinstalling)
		h.Reinstall.Held = wanted && h.losesData() && !h.isAway()
		if h.Reinstall.Stage == ReinstallHalting && h.UpdateSince().Equal(c.now) {
			// Its agent may have nothing to stop, and so nothing to report.
			c.out.Wake = c.now
		}
	}
}

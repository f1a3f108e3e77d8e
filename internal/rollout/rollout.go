// Package rollout decides the next safe steps for a running cluster: etcd's membership, the order in which hosts take up
// a change, the removal of nodes, and repair. It does no I/O. A snapshot goes in, and comes out with the steps recorded in
// it, so whoever stores the result may be cut off at any point.
//
// No step takes etcd below quorum or breaks Kubernetes' version skew. The one exception is the restart of an only member.
package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/text"
)

// Cluster is a snapshot of one cluster. Next changes its Progress and its hosts' States, and nothing else.
type Cluster struct {
	Progress
	Name string
	// Hosts are all that are not being wiped, in the order of their names.
	Hosts []*Host
	// Groups are the spec's. Wanted is what each should run, and nil while that cannot be worked out.
	Groups []api.WorkerGroup
	Wanted map[string]Setups
	Policy api.Rollout
	// Paused, if not empty, says why no step may be taken.
	Paused string
	// Closed, if not empty, says when the maintenance window opens. No host that is in service begins a change meanwhile, but to renew its keys.
	Closed string
	// Saved is true once a snapshot has been taken for the upgrade to the wanted version.
	Saved bool
	// KeepsPods reports whether pods may stay on a node that moves between two Releases. Without it none may.
	KeepsPods func(from, to string) bool

	// Unfit says why a host cannot be given an image, to follow "since", and what to do about that. Both are empty if it can.
	Unfit func(host, image string) (why, remedy string)
	// Counted is true while the steward's count of the volumes is up to date.
	Counted bool

	// Seen is true when the steward has reported under the present orders, and Serving when the API answered it last.
	Seen, Serving bool
	// EtcdIsFull is true while etcd refuses writes for lack of space.
	EtcdIsFull bool
	// Site counts the site's hosts. It is called only if one of the cluster's is silent.
	Site func() Silence

	now time.Time
	out Outcome
}

// Host is one host of a Cluster.
type Host struct {
	State
	Name, Group string
	HasBMC      bool
	// Drain is the operator's wish.
	Drain bool
	// Data says what the host holds that no order has given up, and is empty if there is nothing.
	// Uncounted is true while nobody can confirm that.
	Data      string
	Uncounted bool
	OS        OS

	Connected bool
	// Well hosts run all that some plan names, and Current ones all that the present plan names.
	// Current is read only if Unsettled.
	Well, Current bool
	// Problem is what keeps failing on the host.
	Problem string
	Node    Node
	Etcd    EtcdStatus
	// LostEtcdData and PastEtcd say what the Problem is: that its member has lost its data, or a program that starts once that member is up.
	LostEtcdData, PastEtcd bool
}

// Node is what the steward last said of a host's Node.
type Node struct {
	Exists, Ready, Drained bool
	// Why is what keeps it from being Ready, or drained.
	Why string
}

// EtcdStatus is what the steward last said of a host's etcd.
type EtcdStatus struct{ Listed, Learner, Healthy, Corrupt bool }

// IsControlPlane reports whether the host is an active one of the control plane.
func (h *Host) IsControlPlane() bool { return !h.IsStandby() && h.Group == api.ControlPlaneGroup }

// IsNode reports whether the host runs a kubelet.
func (h *Host) IsNode() bool { return !h.IsStandby() && h.Group != api.GatewaysGroup }

func (h *Host) isWorker() bool { return h.IsNode() && !h.IsControlPlane() }

// Outcome is what Next asks of its caller, and has to say.
type Outcome struct {
	// Wipe are the hosts whose Node is gone, so that they may be wiped.
	// PowerCycle are those to be rebooted through their BMCs, and PowerOff those to be switched off.
	Wipe, PowerCycle, PowerOff []string
	// Reinstall are the hosts to be given the image of their State's Reinstall. Withdraw are those whose failed order is no longer wanted.
	Reinstall, Withdraw []string
	// Snapshot asks for one to be taken before an upgrade.
	Snapshot bool
	Events   []Note

	// Doing says what is under way or still to do, and is empty when the rollout is finished. Busy are the hosts that it waits for.
	Doing string
	Busy  []string
	// Blocker says why no step can be taken, and Repair what is being done about dead hosts. Either may be zero.
	Blocker, Repair Note
	// Wake, unless zero, is when time alone may change the outcome.
	Wake time.Time
	// Fault is set if a step was tried that a host's state does not allow. That is a bug, and nothing of the Cluster may be stored.
	Fault error
}

// Note is an event, or the cause of a condition.
type Note struct {
	Reason, Message string
	Warning         bool
}

// Next takes the steps that are due and safe.
func Next(c *Cluster, now time.Time) Outcome {
	c.now, c.out, c.Policy = now, Outcome{}, c.Policy.Filled()
	c.leaveTheFuture()
	c.keepData()
	c.followReinstalls()
	c.adopt()
	c.finishJoins()
	c.repair()
	c.noteCovered()
	if c.Paused == "" {
		c.reinstallNew()
		c.park()
		c.removeNodes()
		c.noteSlowDrains()
		// After a change of membership, what is known of etcd is out of date.
		if !c.changeMembers() {
			c.updateHosts()
		}
	}
	c.settleReinstalls()
	c.ChooseSteward()
	c.describe()
	return c.out
}

func (c *Cluster) do(h *Host, event lifecycle.Event) {
	if err := h.Do(event, c.now); err != nil {
		c.out.Fault = cmp.Or(c.out.Fault, fmt.Errorf("host %s: %w", h.Name, err))
	}
}

func (c *Cluster) those(fits func(*Host) bool) []*Host {
	var hosts []*Host
	for _, h := range c.Hosts {
		if fits(h) {
			hosts = append(hosts, h)
		}
	}
	return hosts
}

// first returns nil if no host fits.
func (c *Cluster) first(fits func(*Host) bool) *Host {
	if i := slices.IndexFunc(c.Hosts, fits); i >= 0 {
		return c.Hosts[i]
	}
	return nil
}

// Host returns the host of a name, or nil.
func (c *Cluster) Host(name string) *Host {
	return c.first(func(h *Host) bool { return h.Name == name })
}

func names(hosts []*Host) []string {
	names := make([]string, len(hosts))
	for i, h := range hosts {
		names[i] = h.Name
	}
	return names
}

// leaveTheFuture starts again from now each wait that a wrong clock has dated ahead.
func (c *Cluster) leaveTheFuture() {
	correct := func(at *time.Time) {
		if at.Sub(c.now) > time.Minute {
			*at = c.now
		}
	}
	c.Repairs = slices.Clone(c.Repairs)
	for i := range c.Repairs {
		correct(&c.Repairs[i].At)
	}
	for _, h := range c.Hosts {
		correct(&h.DeadSince)
		correct(&h.RejoinedAt)
		h.CorrectTimes(correct)
	}
}

// elapsed reports whether so long has passed, and otherwise asks to be woken when it has.
func (c *Cluster) elapsed(since time.Time, length time.Duration) bool {
	due := since.Add(length)
	if !c.now.Before(due) {
		return true
	}
	if c.out.Wake.IsZero() || due.Before(c.out.Wake) {
		c.out.Wake = due
	}
	return false
}

func (c *Cluster) timedOut(since time.Time) bool { return c.elapsed(since, c.Policy.Timeout.Duration) }

func (c *Cluster) tell(reason, message string) {
	c.out.Events = append(c.out.Events, Note{Reason: reason, Message: message})
}

func (c *Cluster) warn(reason, message string) {
	c.out.Events = append(c.out.Events, Note{Reason: reason, Message: message, Warning: true})
}

// block keeps the first blocker that is found.
func (c *Cluster) block(reason, message string) {
	c.out.Blocker = cmp.Or(c.out.Blocker, Note{Reason: reason, Message: message})
}

// ChooseSteward keeps the steward unless another host is better placed.
func (c *Cluster) ChooseSteward() {
	drawbacks := func(h *Host) (n int) {
		// Each weighs more than all after it.
		for _, has := range []bool{
			!h.Connected, h.EtcdPhase() != lifecycle.EtcdVoting, h.IsBooting(), h.Problem != "" && (h.Name != c.Steward || !c.Seen), h.yields(),
		} {
			if n *= 2; has {
				n++
			}
		}
		return n
	}
	best := c.Host(c.Steward)
	for _, h := range c.those((*Host).IsControlPlane) {
		if best == nil || h.Connected && drawbacks(h) < drawbacks(best) {
			best = h
		}
	}
	if best != nil {
		c.Steward = best.Name
	}
}

// describe says what is left to do. Whatever it leaves out counts as done.
func (c *Cluster) describe() {
	if closed := c.Closed; closed != "" {
		isIdle := c.first(func(h *Host) bool { return h.IsLeaving() || !c.isSetAside(h) && (c.isBehind(h) || h.IsUpdating()) }) == nil
		c.Closed = ""
		defer func() {
			if c.Closed = closed; isIdle && len(c.out.Busy) == 0 && c.out.Doing != "" {
				c.block(api.ReasonWaitingForWindow, c.out.Doing+": "+closed)
			}
		}()
	}
	c.out.Busy = names(c.those(func(h *Host) bool {
		return h.Unsettled() && !h.restsKept() && !c.isSetAside(h) && !slices.Contains(c.out.Wipe, h.Name)
	}))
	staying := c.those(func(h *Host) bool { return !h.IsLeaving() })
	behind := c.those(func(h *Host) bool {
		return !h.IsLeaving() && !c.isSetAside(h) && (c.isBehind(h) || h.IsUpdating() || h.needsImage())
	})
	count := fmt.Sprintf(", %d of %d hosts done", len(staying)-len(behind), len(staying))
	oldest, newest := Versions(c.Hosts)
	switch target := c.target(); {
	case c.first(func(h *Host) bool { return h.IsControlPlane() && (h.EtcdPhase() != lifecycle.EtcdVoting) != h.yields() }) != nil:
		c.out.Doing = "changing etcd's members"
	case len(behind) > 0 && target != "" && (oldest != target || newest != target):
		c.out.Doing = "upgrading to " + target + count
	case slices.ContainsFunc(behind, func(h *Host) bool { return h.needsImage() || h.Update() == lifecycle.Reinstalling }):
		c.out.Doing = "reinstalling" + count
	case slices.ContainsFunc(behind, func(h *Host) bool { return h.Reboots < c.Reboots || h.Update() == lifecycle.Rebooting }):
		c.out.Doing = "rebooting" + count
	case len(behind) > 0:
		c.out.Doing = "rolling out a change" + count
	case len(c.out.Busy) > 0 || len(staying)+len(c.out.Wipe) < len(c.Hosts):
		c.out.Doing = "changing its hosts"
	}
	if c.Paused != "" && c.out.Doing != "" {
		c.block(api.ReasonPaused, c.out.Doing+": "+c.Paused)
	}
	// Hosts that cannot be reinstalled hold up no others, and are named once those are done.
	if len(behind) > 0 && !slices.ContainsFunc(behind, func(h *Host) bool { return c.isBehind(h) || h.IsUpdating() || h.OS.UnderWay }) {
		held := c.obstacle(behind[0], behind[0].OS.Wanted)
		if len(behind) > 1 {
			held.Message += ". Likewise held up: " + text.List(names(behind[1:]))
		}
		c.block(held.Reason, held.Message)
	}
}

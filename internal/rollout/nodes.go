package rollout

import (
	"fmt"

	"github.com/muster/muster/api"
)

func (c *Cluster) finishJoins() {
	for _, h := range c.Hosts {
		if h.Joining && h.EtcdPhase == Voting && c.isBack(h) {
			h.Joining = false
		}
	}
}

func (c *Cluster) park() {
	for _, h := range c.Hosts {
		h.Parked = h.Drain && h.IsNode()
	}
}

// removeNodes drains leaving nodes once their successors serve and etcd has let them go, and wipes those whose Node is gone.
func (c *Cluster) removeNodes() {
	awaited := c.first(func(h *Host) bool { return h.IsNode() && h.Joining && h.Connected && !h.Leaving }) != nil
	for _, h := range c.those(func(h *Host) bool { return h.Leaving && h.IsNode() }) {
		switch {
		case h.IsControlPlane() && h.EtcdPhase != Waiting:
		case h.Turn == Removed:
			// Only a report on the orders that ask for the removal proves it: under older ones the Node may be yet to come.
			if c.Seen && c.Serving && !h.Node.Exists && !h.Uncounted {
				c.out.Wipe = append(c.out.Wipe, h.Name)
			}
		case c.Wanted == nil && h.Node.Ready:
			// A spec that cannot be carried out takes nothing away.
		case !awaited || !h.Node.Ready || h.IsControlPlane():
			h.Turn, h.TurnSince = Removed, c.now
		}
	}
}

// noteSlowDrains asks for somebody's attention, and ends no drain.
func (c *Cluster) noteSlowDrains() {
	for _, h := range c.those(func(h *Host) bool {
		return (h.Turn == Draining || h.Turn == Removed) && h.Node.Ready && !h.Node.Drained
	}) {
		if c.Seen && h.Node.Why != "" && c.timedOut(h.TurnSince) {
			c.block(api.ReasonBlocked, fmt.Sprintf("after %s, host %s is still %s. Mend that, or set spec.rollout.drainTimeout to go on regardless",
				c.Policy.Timeout.Duration, h.Name, h.Node.Why))
		}
	}
}

// KeepsDrained reports whether the host's Node is to be emptied.
func (s State) KeepsDrained() bool { return s.Parked || s.Turn == Draining }

// KeepsCordoned reports whether a Node that was drained for the host's turn must get no pods yet.
func (s State) KeepsCordoned() bool { return s.Turn == Changing || s.Turn == Rebooting }

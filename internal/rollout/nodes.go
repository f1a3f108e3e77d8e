package rollout

import (
	"fmt"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
)

func (c *Cluster) finishJoins() {
	for _, h := range c.Hosts {
		if h.IsJoining() && h.EtcdPhase() == lifecycle.EtcdVoting && c.isBack(h) {
			c.do(h, lifecycle.Serve)
		}
	}
}

func (c *Cluster) park() {
	for _, h := range c.Hosts {
		h.Park(h.Drain && h.IsNode())
	}
}

// removeNodes drains leaving nodes once their successors serve and etcd has let them go, and wipes those whose Node is gone.
func (c *Cluster) removeNodes() {
	awaited := c.first(func(h *Host) bool { return h.IsNode() && h.IsJoining() && (h.Connected || h.isAway()) }) != nil
	for _, h := range c.those(func(h *Host) bool { return h.IsLeaving() && h.IsNode() }) {
		switch {
		case h.IsControlPlane() && h.EtcdPhase() != lifecycle.EtcdWaiting:
		case h.Phase() == lifecycle.Removing:
			// Only a report on the orders that ask for the removal proves it: under older ones the Node may be yet to come.
			if c.Seen && c.Serving && !h.Node.Exists && !h.Uncounted {
				c.out.Wipe = append(c.out.Wipe, h.Name)
			}
		case c.Wanted == nil && h.Node.Ready:
			// A spec that cannot be carried out takes nothing away.
		case !awaited || !h.Node.Ready || h.IsControlPlane():
			c.do(h, lifecycle.RemoveNode)
		}
	}
}

// noteSlowDrains asks for somebody's attention, and ends no drain.
func (c *Cluster) noteSlowDrains() {
	for _, h := range c.those(func(h *Host) bool {
		return h.Node.Exists && (h.Update() == lifecycle.Draining && !h.Node.Drained || h.Phase() == lifecycle.Removing)
	}) {
		if !c.Seen || h.Node.Why == "" || !c.timedOut(h.UpdateSince()) {
			continue
		}
		message := fmt.Sprintf("after %s, host %s is still %s", c.Policy.Timeout.Duration, h.Name, h.Node.Why)
		// No timeout ends the wait for a Node to go.
		if !h.Node.Drained {
			message += ". Mend that, or set spec.rollout.drainTimeout to go on regardless"
		}
		c.block(api.ReasonBlocked, message)
	}
}

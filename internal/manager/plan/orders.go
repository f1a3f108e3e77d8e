package plan

import (
	"cmp"
	"slices"

	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
)

func (c *Cluster) membershipOf(claim record.Claim) protocol.EtcdMembership {
	if !claim.EtcdPhase().RunsEtcd() {
		return protocol.EtcdMembership{Off: true}
	}
	membership := protocol.EtcdMembership{Data: claim.EtcdData, Founding: c.allocation.Step == 0}
	for _, other := range c.allocation.Claims {
		if other.IsControlPlane() && other.EtcdPhase().RunsEtcd() {
			membership.Members = append(membership.Members, other.Host)
		}
	}
	if restore := record.OrdersOf(c.view, c.allocation).Restore; restore != nil && restore.EtcdData == claim.EtcdData {
		membership.Restore = &restore.From
	}
	return membership
}

// endFounding keeps a founder that has lost its whole disk from founding a second cluster. It comes after the plan's digest is made,
// since a host that has its plan knows by itself that its member has served.
func (c *Cluster) endFounding(node *protocol.Node) {
	if node.ControlPlane != nil && record.EtcdHasRun(c.view, c.allocation) {
		node.ControlPlane.Etcd.Founding = false
	}
}

func (c *Cluster) orders() protocol.Orders {
	open := record.OrdersOf(c.view, c.allocation)
	orders := protocol.Orders{Step: c.allocation.Step, Paused: c.cluster.Spec.Paused, Restored: open.Restore != nil}
	orders.Recount, orders.Rewrite = !open.Recount.IsZero(), RewriteOrder(c.authorities, c.allocation)
	for _, claim := range c.allocation.Claims {
		if !claim.IsNode() {
			continue
		}
		if claim.IsControlPlane() && record.EtcdDiskShortage(record.Hosts.Get(c.view, claim.Host)) != nil {
			orders.ShortOfDisk = append(orders.ShortOfDisk, claim.Host)
		}
		switch claim.EtcdPhase() {
		case lifecycle.EtcdAdding, lifecycle.EtcdLearning:
			orders.Join, orders.Promote = claim.Host, claim.EtcdPhase() == lifecycle.EtcdLearning
		case lifecycle.EtcdRemoving, lifecycle.EtcdAbandoning:
			orders.Leave = claim.Host
		default:
		}
		switch {
		case claim.Phase() == lifecycle.Removing:
			if orders.Remove = append(orders.Remove, claim.Host); record.MayErase(c.view, c.allocation, claim) {
				orders.Erase = append(orders.Erase, claim.Host)
			}
			if group := c.cluster.InEffect().Worker(claim.Group); group != nil && group.Autoscale != nil && slices.Contains(group.RemoveFirst, claim.Host) {
				orders.Needless = append(orders.Needless, claim.Host)
			}
		case claim.KeepsDrained():
			orders.Drain = append(orders.Drain, claim.Host)
		case claim.IsRestarting():
			orders.Cordoned = append(orders.Cordoned, claim.Host)
		}
	}
	if orders.Remove != nil || orders.Drain != nil {
		orders.DrainTimeout = cmp.Or(c.cluster.InEffect().Rollout.DrainTimeout.Duration, protocol.NoDrainTimeout)
	}
	return orders
}

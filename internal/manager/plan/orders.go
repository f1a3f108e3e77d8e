package plan

import (
	"cmp"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/rollout"
)

func (c *Cluster) seatOf(claim record.Claim) protocol.EtcdMembership {
	if !claim.EtcdPhase.RunsEtcd() {
		return protocol.EtcdMembership{Off: true}
	}
	membership := protocol.EtcdMembership{Data: claim.EtcdData, Founding: c.allocation.Step == 0}
	for _, other := range c.allocation.Claims {
		if other.IsControlPlane() && other.EtcdPhase.RunsEtcd() {
			membership.Members = append(membership.Members, other.Host)
		}
	}
	if restore := c.allocation.Restore; restore != nil && restore.EtcdData == claim.EtcdData {
		membership.Restore = &restore.From
	}
	return membership
}

func (c *Cluster) orders() protocol.Orders {
	orders := protocol.Orders{Step: c.allocation.Step, Paused: c.cluster.Spec.Paused, Restored: c.allocation.Restore != nil}
	orders.Recount, orders.Rewrite = !c.allocation.Recount.IsZero(), RewriteOrder(c.authorities, c.allocation)
	for _, claim := range c.allocation.Claims {
		if !claim.IsNode() {
			continue
		}
		switch claim.EtcdPhase {
		case rollout.Adding, rollout.Learning:
			orders.Join, orders.Promote = claim.Host, claim.EtcdPhase == rollout.Learning
		case rollout.Removing, rollout.Abandoning:
			orders.Leave = claim.Host
		default:
		}
		switch {
		case claim.Turn == rollout.Removed:
			if orders.Remove = append(orders.Remove, claim.Host); record.MayErase(c.view, c.allocation, claim) {
				orders.Erase = append(orders.Erase, claim.Host)
			}
		case claim.KeepsDrained():
			orders.Drain = append(orders.Drain, claim.Host)
		case claim.KeepsCordoned():
			orders.Cordoned = append(orders.Cordoned, claim.Host)
		}
	}
	if orders.Remove != nil || orders.Drain != nil {
		orders.DrainTimeout = cmp.Or(c.cluster.Spec.Rollout.DrainTimeout.Duration, protocol.NoDrainTimeout)
	}
	return orders
}

package plan

import (
	"cmp"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/rollout"
)

func (c *Cluster) seatOf(member record.Member) protocol.EtcdSeat {
	if !member.Seat.RunsEtcd() {
		return protocol.EtcdSeat{Off: true}
	}
	seat := protocol.EtcdSeat{Data: member.Seated, Founding: c.allocation.Step == 0}
	for _, other := range c.allocation.Members {
		if other.IsControlPlane() && other.Seat.RunsEtcd() {
			seat.Members = append(seat.Members, other.Host)
		}
	}
	if restore := c.allocation.Restore; restore != nil && restore.Seated == member.Seated {
		seat.Restore = &restore.From
	}
	return seat
}

func (c *Cluster) orders() protocol.Orders {
	orders := protocol.Orders{Step: c.allocation.Step, Paused: c.cluster.Spec.Paused, Restored: c.allocation.Restore != nil}
	orders.Recount, orders.Rewrite = !c.allocation.Recount.IsZero(), RewriteOrder(c.authorities, c.allocation)
	for _, member := range c.allocation.Members {
		if !member.IsNode() {
			continue
		}
		switch member.Seat {
		case rollout.Adding, rollout.Learning:
			orders.Join, orders.Promote = member.Host, member.Seat == rollout.Learning
		case rollout.Removing, rollout.Abandoning:
			orders.Leave = member.Host
		default:
		}
		switch {
		case member.Turn == rollout.Removed:
			if orders.Remove = append(orders.Remove, member.Host); record.MayErase(c.view, c.allocation, member) {
				orders.Erase = append(orders.Erase, member.Host)
			}
		case member.KeepsDrained():
			orders.Drain = append(orders.Drain, member.Host)
		case member.KeepsCordoned():
			orders.Cordoned = append(orders.Cordoned, member.Host)
		}
	}
	if orders.Remove != nil || orders.Drain != nil {
		orders.DrainTimeout = cmp.Or(c.cluster.Spec.Rollout.DrainTimeout.Duration, protocol.NoDrainTimeout)
	}
	return orders
}

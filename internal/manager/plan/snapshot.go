package plan

import (
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
)

// addSnapshotOrder comes after the plan's digest is made. A snapshot changes nothing in the cluster, which stays rolled out.
func (c *Cluster) addSnapshotOrder(node *protocol.Node) {
	if node.Steward == nil {
		return
	}
	if order := record.OrdersOf(c.view, c.allocation).Snapshot; order != nil {
		node.Steward.Orders.Snapshot, node.Steward.Orders.SnapshotWithoutLeader = order.Name, order.Cause == api.SnapshotLast
	}
}

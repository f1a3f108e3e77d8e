package record

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/rollout"
)

// ClusterOrders are named like Allocations. One exists only while its cluster has any Orders. Read it through OrdersOf.
var ClusterOrders = ReadOnly[*OpenOrders](clusterOrders)

var clusterOrders = declare[OpenOrders](store.Kind{Name: "clusterorders", Since: 2})

// OpenOrders is the record of one cluster's Orders.
type OpenOrders struct {
	metav1.ObjectMeta `json:"metadata"`

	// Cluster is the Cluster's key.
	Cluster string `json:"cluster"`
	Orders
}

// Orders are what a cluster's hosts are to do once: take a snapshot, restore one, count their volumes.
type Orders struct {
	// Snapshot has been ordered and has not arrived.
	Snapshot *SnapshotOrder `json:"snapshot,omitempty"`
	// Restore is the rebuilding of etcd that is under way.
	Restore *Rebuild `json:"restore,omitempty"`
	// SavedFor is the version for whose upgrade a snapshot has been taken, until that upgrade is over.
	SavedFor string `json:"savedFor,omitempty"`
	// Recount is when the steward of a deleted cluster was asked for a last look at its volumes.
	Recount time.Time `json:"recount,omitzero"`
}

// Rebuild is the order to rebuild etcd. It is for the host whose claim has the same EtcdData.
type Rebuild struct {
	EtcdData int              `json:"seated"`
	From     protocol.Restore `json:"from"`
}

// SnapshotOrder asks the steward for a Snapshot.
type SnapshotOrder struct {
	Name  string            `json:"name"`
	Cause api.SnapshotCause `json:"cause"`
	// Since is when it was ordered, or last seen arriving.
	Since time.Time `json:"since"`
}

// Now is the time, but never one before the order's. The manager that takes a snapshot in may have a slower clock than the one that
// ordered it. That one would find the snapshot too old, order the next at once, and so push out all earlier ones.
func (o *SnapshotOrder) Now() time.Time {
	if now := time.Now(); now.After(o.Since) {
		return now
	}
	return o.Since
}

// Draft is a copy of an allocation and of its cluster's orders, to be changed and then given to a transition.
type Draft struct {
	*Allocation
	Orders
}

// DraftOf returns a Draft that changes nothing yet.
func DraftOf(view store.View, allocation *Allocation) *Draft {
	return &Draft{allocation.Edit(), OrdersOf(view, allocation)}
}

// OrderSnapshot leaves an order that is open as it is.
func (d *Draft) OrderSnapshot(cause api.SnapshotCause, now time.Time) {
	if d.Snapshot == nil {
		_, cluster, _ := strings.Cut(d.Cluster, "/")
		name := fmt.Sprintf("%s-%s-%s", cluster, now.UTC().Format("20060102-150405"), rand.String(4))
		d.Snapshot = &SnapshotOrder{Name: name, Cause: cause, Since: now}
	}
}

// OrderRestore gives up the cluster's etcd, and has it rebuilt on one host. The rollout then has the others join.
func (d *Draft) OrderRestore(host string, from protocol.Restore) error {
	c := d.Rollout()
	seed := c.Host(host)
	if err := rollout.Restore(c, seed); err != nil {
		return err
	}
	d.Take(c)
	d.Orders = Orders{Restore: &Rebuild{EtcdData: seed.EtcdData, From: from}}
	return nil
}

package record

import (
	"iter"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// storedAllocation has the fields of an allocation whose spelling format 1 fixes, since older managers read and write them too.
// No other file touches them.
type storedAllocation struct {
	// StoredPlacedFor is the generation of the spec that the hosts were chosen for, and StoredWeight what weigh returned then.
	// No spec has the generation zero, which is how format 1 says that the hosts must be chosen again.
	StoredPlacedFor int64  `json:"generation"`
	StoredWeight    string `json:"weighed,omitempty"`

	// Format 1 has no ClusterOrders, and neither has a host's seal. In format 2 the next transition moves these there.
	StoredSnapshot *SnapshotOrder `json:"snapshot,omitempty"`
	StoredRestore  *Rebuild       `json:"restore,omitempty"`
	StoredSavedFor string         `json:"savedFor,omitempty"`
	StoredRecount  time.Time      `json:"recount,omitzero"`
}

// IsPlaced reports whether an allocation's hosts were chosen for the present spec, and for where the data is now.
func IsPlaced(view store.View, allocation *Allocation, cluster *api.Cluster) bool {
	return allocation.StoredPlacedFor == cluster.Generation && allocation.StoredWeight == weigh(view, allocation)
}

// MarkPlaced makes IsPlaced true. Call it on a copy from Edit, once its claims are final.
func (a *Allocation) MarkPlaced(view store.View, cluster *api.Cluster) {
	a.StoredPlacedFor, a.StoredWeight = cluster.Generation, weigh(view, a)
}

// PlaceAgain makes IsPlaced false, so that the cluster gets another round of placement. Call it on a copy from Edit.
func (a *Allocation) PlaceAgain() { a.StoredPlacedFor = 0 }

// renumber is for a spec that has got another generation and is otherwise the same.
func (a *Allocation) renumber(from, to int64) {
	if a.StoredPlacedFor == from {
		a.StoredPlacedFor = to
	}
}

func (s *storedAllocation) inlineOrders() Orders {
	return Orders{Snapshot: s.StoredSnapshot, Restore: s.StoredRestore, SavedFor: s.StoredSavedFor, Recount: s.StoredRecount}
}

func (s *storedAllocation) setInlineOrders(o Orders) {
	s.StoredSnapshot, s.StoredRestore, s.StoredSavedFor, s.StoredRecount = o.Snapshot, o.Restore, o.SavedFor, o.Recount
}

// OrdersOf returns the orders of an allocation's cluster. The allocation may be nil.
func OrdersOf(view store.View, allocation *Allocation) Orders {
	if allocation == nil {
		return Orders{}
	}
	if open := clusterOrders.Get(view, allocation.Name); open != nil {
		return open.Orders
	}
	return allocation.inlineOrders()
}

// OpenSnapshotOrders yields each with its cluster's key.
func OpenSnapshotOrders(view store.View) iter.Seq2[string, *SnapshotOrder] {
	return func(yield func(string, *SnapshotOrder) bool) {
		for open := range clusterOrders.All(view) {
			if open.Snapshot != nil && !yield(open.Cluster, open.Snapshot) {
				return
			}
		}
		if view.Format() >= clusterOrders.Since {
			return
		}
		for allocation := range allocations.All(view) {
			if order := allocation.StoredSnapshot; order != nil && !yield(allocation.Cluster, order) {
				return
			}
		}
	}
}

// ForSeal returns the allocation as a host's seal holds it: with the orders that a cluster which is taken back still needs.
// An order for a snapshot is left out, so that snapshots cost no new seals.
func (a *Allocation) ForSeal(view store.View) *Allocation {
	sealed, orders := *a, OrdersOf(view, a)
	sealed.setInlineOrders(Orders{Restore: orders.Restore, SavedFor: orders.SavedFor})
	return &sealed
}

// put stores a Draft in the form that the store's format asks for. It encodes only what has changed.
func put(tx *store.Tx, d *Draft) error {
	var apart Orders
	if d.setInlineOrders(d.Orders); tx.Format() >= clusterOrders.Since {
		d.setInlineOrders(Orders{})
		apart = d.Orders
	}
	if !reflect.DeepEqual(allocations.Get(tx, d.Name), d.Allocation) {
		if err := allocations.Put(tx, d.Allocation); err != nil {
			return err
		}
	}
	if apart == (Orders{}) {
		clusterOrders.Delete(tx, d.Name)
	} else if old := clusterOrders.Get(tx, d.Name); old == nil || old.Orders != apart {
		return clusterOrders.Put(tx, &OpenOrders{ObjectMeta: metav1.ObjectMeta{Name: d.Name}, Cluster: d.Cluster, Orders: apart})
	}
	return nil
}

package record

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/store"
)

// ClusterOrders are named like Allocations. One exists while its cluster has an order open.
var ClusterOrders = declare[OpenOrders](store.Kind{Name: "clusterorders", Since: 2})

// OpenOrders are one cluster's orders for snapshots and restores.
type OpenOrders struct {
	metav1.ObjectMeta `json:"metadata"`
}

// ForSeal returns the allocation as a host's seal holds it.
func (a *Allocation) ForSeal(store.View) *Allocation { return a }

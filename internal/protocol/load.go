package protocol

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// The limits of a Load.
const (
	MaxDemands = 16
	// MaxDemandBytes is the most JSON that a Demand's selectors and tolerations may take.
	MaxDemandBytes = 4 << 10
	// MaxGrowth is the most hosts that a cluster gains in one step.
	MaxGrowth = 32
)

// Autoscale is the steward's order about one group.
type Autoscale struct {
	// Spare is how many hosts it has above its minimum.
	Spare       int32         `json:"spare,omitempty"`
	ShrinkAfter time.Duration `json:"shrinkAfter"`
	// Spread, if set, is a label. The group keeps a node for each of its values for as long as it has two for any.
	Spread string `json:"spread,omitempty"`
}

// Load is what a cluster's pods ask of its groups with autoscale.
type Load struct {
	// Settling is true for a short while after one of their nodes has become Ready. The scheduler has yet to fill it.
	Settling bool `json:"settling,omitempty"`
	// Pending are the pods that fit no node, the most urgent first.
	Pending []Demand `json:"pending,omitempty"`
	// Placed are the Keys of pods that were pending in the last minutes, and now run on a node of such a group.
	Placed []string `json:"placed,omitempty"`
	// Groups has what a further node of each would be like, while pods are pending.
	Groups map[string]NodeModel `json:"groups,omitempty"`
	// Needless are nodes that have been so for their group's ShrinkAfter. The pods of all of them together fit elsewhere.
	Needless []string `json:"needless,omitempty"`
}

// Amounts are by the names of resources: of cpu in thousandths, and of others in whole units.
type Amounts map[corev1.ResourceName]int64

// AmountsOf leaves out zeros.
func AmountsOf(list corev1.ResourceList) Amounts {
	amounts := Amounts{}
	for name, quantity := range list {
		if name == corev1.ResourceCPU && !quantity.IsZero() {
			amounts[name] = quantity.MilliValue()
		} else if !quantity.IsZero() {
			amounts[name] = quantity.Value()
		}
	}
	return amounts
}

// Add adds so many times another's.
func (a Amounts) Add(other Amounts, times int64) {
	for name, amount := range other {
		a[name] += amount * times
	}
}

// Holds returns how many times, up to most, some requests fit into the amounts.
func (a Amounts) Holds(requests Amounts, most int64) int64 {
	for name, amount := range requests {
		if amount > 0 {
			most = min(most, max(a[name], 0)/amount)
		}
	}
	return most
}

// Demand is pending pods that are alike to the scheduler.
type Demand struct {
	// Key is the same for all such pods, at any time. Pod is namespace/name of the oldest.
	Key   string `json:"key"`
	Pod   string `json:"pod"`
	Count int32  `json:"count"`
	// Requests include one of the resource pods.
	Requests Amounts `json:"requests"`
	// Selectors must all match a node. They come from the pod's node selector, its affinity and its volumes.
	Selectors   []corev1.NodeSelector `json:"selectors,omitempty"`
	Tolerations []corev1.Toleration   `json:"tolerations,omitempty"`
	// Alone pods take a node each, for a host port or for anti-affinity.
	Alone bool `json:"alone,omitempty"`
	// Of the newest nodes of groups with autoscale, On run such a pod. Unused run none, though they are empty or have the room.
	// Crowded lack the room only for other pods, which take less than half of them.
	On      []string `json:"on,omitempty"`
	Unused  []string `json:"unused,omitempty"`
	Crowded []string `json:"crowded,omitempty"`
}

// NodeModel is what a new node of a group would have, beyond what its host's facts and the spec say.
type NodeModel struct {
	// Overhead is what DaemonSets would request of it.
	Overhead Amounts `json:"overhead,omitempty"`
	// Extended are the resources besides cpu, memory and pods that every node of the group has. It is nil if there is no node to tell from.
	Extended Amounts `json:"extended"`
	// Labels are those that pending pods select on, and that all its nodes share.
	Labels map[string]string `json:"labels,omitempty"`
}

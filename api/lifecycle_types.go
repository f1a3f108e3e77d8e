package api

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Rollout says how changes reach a cluster's hosts.
type Rollout struct {
	// MaxUnavailable is how many workers may be out of service at once, for whatever reason; by default 1.
	// Control-plane hosts and gateways always go one at a time.
	MaxUnavailable int32 `json:"maxUnavailable,omitempty"`
	// DrainTimeout ends a node's drain after so long, whatever disruption budgets say. By default a drain waits for as long as it takes.
	DrainTimeout metav1.Duration `json:"drainTimeout,omitzero"`
	// Timeout is how long a host may take to join etcd, or to come back from a change, before it counts as failed; by default 10m.
	Timeout metav1.Duration `json:"timeout,omitzero"`
	// Reboot reboots every host in turn each time that it gets a new value. `muster reboot` writes the time here.
	Reboot string `json:"reboot,omitempty"`
}

// Filled returns r with its defaults.
func (r Rollout) Filled() Rollout {
	r.MaxUnavailable = cmp.Or(r.MaxUnavailable, 1)
	r.Timeout.Duration = cmp.Or(r.Timeout.Duration, 10*time.Minute)
	return r
}

// RepairMode is what Muster does about a dead host.
type RepairMode string

// The repair modes.
const (
	RepairNone    RepairMode = "none"
	RepairReboot  RepairMode = "reboot"
	RepairReplace RepairMode = "replace"
	// RepairReinstall needs format 2.
	RepairReinstall RepairMode = "reinstall"
)

// Repair says what becomes of a group's dead hosts. A host is dead when its agent is silent and its Node is not Ready.
type Repair struct {
	// Mode is none, reboot (through the BMC), reinstall (which keeps the volumes) or replace. By default a group with standbys replaces, and any other reboots.
	Mode RepairMode `json:"mode,omitempty"`
	// After is how long a host must have been dead; by default 5m.
	After *metav1.Duration `json:"after,omitempty"`
}

// RepairPolicy returns the group's repair mode and delay, with defaults filled in.
func (g *HostGroup) RepairPolicy() (RepairMode, time.Duration) {
	mode, after := RepairReboot, 5*time.Minute
	if g.Standby > 0 {
		mode = RepairReplace
	}
	if g.Repair.After != nil {
		after = g.Repair.After.Duration
	}
	return cmp.Or(g.Repair.Mode, mode), after
}

// The further conditions of a Cluster.
const (
	// ClusterQuorum is true while a majority of the cluster's etcd members is healthy.
	ClusterQuorum = "Quorum"
	// ClusterRepaired is false while a host is dead, and says what will be done about it. Otherwise it is absent.
	ClusterRepaired = "Repaired"
)

// The reasons of conditions about a running cluster's changes.
const (
	// ReasonPaused means that spec.paused, or the freeze of a restored site, holds something back.
	ReasonPaused = "Paused"
	// ReasonBlocked means that the next step would not be safe.
	ReasonBlocked = "Blocked"
	// ReasonQuorumLost means that etcd lacks a majority. Muster never mends that by itself.
	ReasonQuorumLost = "QuorumLost"
	// ReasonRepairPending means that a dead host's delay is running, or its repair is under way.
	ReasonRepairPending = "RepairPending"
	// ReasonRepairHalted means that Muster will not repair a dead host as things stand.
	ReasonRepairHalted = "RepairHalted"
	// ReasonHoldsData means that a host which should leave, or be reinstalled, stays as it is, since that would erase the only copy of a volume.
	ReasonHoldsData = "HoldsData"
	// ReasonCovered means that another host has joined beside a dead one that holds data.
	ReasonCovered = "Covered"
)

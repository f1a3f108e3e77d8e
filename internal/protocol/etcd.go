package protocol

import "net/netip"

// EtcdWarningShare is the share of its quota from which etcd counts as filling up.
const EtcdWarningShare = 0.7

// EtcdSpace is how full a cluster's etcd is. Every change of a report is a write, so the figures follow only in steps.
type EtcdSpace struct {
	// Size is that of the fullest member's file, and counts towards its Quota. InUse leaves out the free pages. A Quota of 0 is none.
	Size  int64 `json:"size"`
	InUse int64 `json:"inUse"`
	Quota int64 `json:"quota"`
	// Alarm is etcd's NOSPACE.
	Alarm bool `json:"alarm,omitempty"`
	// Defragmenting is the host whose member answers nothing for that reason.
	Defragmenting string `json:"defragmenting,omitempty"`
	// Obstacle is what keeps the steward from making room.
	Obstacle string `json:"obstacle,omitempty"`
}

// Share returns how much of the quota is taken, from 0 to about 1.
func (s EtcdSpace) Share() float64 {
	if s.Quota <= 0 {
		return 0
	}
	return float64(s.Size) / float64(s.Quota)
}

// EtcdDisk is a disk under etcd that runs short: it has no room for a copy of the member's file.
type EtcdDisk struct {
	Path string `json:"path"`
	// Full disks have none for the next part of its log either.
	Full bool `json:"full,omitempty"`
}

// The steps at which a Problem always means the same.
const (
	// StepCheckingEtcdData fails on a host whose member has run, and has lost its log since.
	StepCheckingEtcdData = "checking etcd's data"
	// StepFetchingRelease fails on a host that keeps its present programs, since it lacks the next or cannot take them.
	StepFetchingRelease = "fetching the release"
	// StepAwaitingAddress is that of a host which lacks the address of its claim.
	StepAwaitingAddress = "waiting for its address"
)

// AddressesCall asks which addresses a host would be known by now. An agent that answers none cannot take up new ones.
type AddressesCall struct {
	// Known are those of its claim. They are the answer while the host has them all, unless Want is another.
	Known []netip.Prefix `json:"known"`
	// Want, if valid, must be the main one.
	Want netip.Addr `json:"want,omitzero"`
}

package rollout

import "time"

// Progress is what is stored about a cluster's rollout. Its JSON is part of the store's format.
type Progress struct {
	// Steward is the host that does the cluster's inside work.
	Steward string `json:"steward,omitempty"`
	// Step counts the changes to etcd's membership.
	Step int `json:"step,omitempty"`
	// Restarts is raised to have every program restarted, and Reboots to have every host rebooted.
	Restarts int `json:"restarts,omitempty"`
	Reboots  int `json:"reboots,omitempty"`
	// Repairs are those of the last repairWindow.
	Repairs []Repair `json:"repairs,omitempty"`
}

// Repair is one reboot or replacement of a dead host.
type Repair struct {
	Host string    `json:"host"`
	At   time.Time `json:"at"`
}

// State is what is stored about one host's part in it. Its JSON is part of the store's format.
type State struct {
	// SetUp is set once the host has been given Runs. Until then it gets no plan, unless it is a standby.
	SetUp bool   `json:"setUp,omitempty"`
	Runs  Setups `json:"runs,omitzero"`
	// Joining is set on a host that was added to a running cluster, until it first serves.
	Joining bool `json:"joining,omitempty"`

	EtcdPhase EtcdPhase `json:"seat,omitempty"`
	// EtcdData is the Step at which the host got its present etcd data, and SeatSince when its Seat last changed.
	EtcdData       int       `json:"seated,omitempty"`
	EtcdPhaseSince time.Time `json:"seatSince,omitzero"`

	Turn Turn `json:"turn,omitempty"`
	// TurnSince outlives the turn. It goes into the plan's digest, so that no report on an earlier, equal plan passes for one on this.
	TurnSince time.Time `json:"turnSince,omitzero"`
	// Reboots is the last of Progress.Reboots that the host has been told to do, or was too new for.
	Reboots int `json:"reboots,omitempty"`
	// Parked Nodes are kept empty at an operator's wish.
	Parked bool `json:"parked,omitempty"`

	// DeadSince is when repair began to count.
	DeadSince time.Time `json:"deadSince,omitzero"`
	// Replace asks for another host in this one's place.
	Replace Cause `json:"replace,omitempty"`
	// Kept is set on a node that would leave if it held no data. It gives up its place in etcd, and its pods run on.
	// If Replace is set too, its successor has been found.
	Kept bool `json:"kept,omitempty"`
}

// Setup is all that the programs of one tier read only when they start.
type Setup struct {
	Version string `json:"version,omitempty"`
	// Options is the digest of the tenant's settings; empty when there are none.
	Options  string `json:"options,omitempty"`
	Restarts int    `json:"restarts,omitempty"`
	// Keys is the revision of the keys for service accounts and for Secrets. Only the API's Setup has one.
	Keys int `json:"keys,omitempty"`
}

// Setups has a Setup for each tier. Only control-plane hosts have the first two, and a gateway's has no Version.
type Setups struct {
	API         Setup `json:"api,omitzero"`
	Controllers Setup `json:"controllers,omitzero"`
	Node        Setup `json:"node,omitzero"`
}

// EtcdPhase is a control-plane host's place in etcd.
type EtcdPhase string

// The seats. A host joins by way of Waiting, Adding and Learning, and leaves by way of Retiring and Removing.
const (
	Voting   EtcdPhase = ""
	Waiting  EtcdPhase = "Waiting"
	Adding   EtcdPhase = "Adding"
	Learning EtcdPhase = "Learning"
	// Retiring hosts still vote, and have stopped serving the API.
	Retiring EtcdPhase = "Retiring"
	Removing EtcdPhase = "Removing"
	// Abandoning hosts are being taken out again without having been seen to vote.
	Abandoning EtcdPhase = "Abandoning"
)

// RunsEtcd reports whether a host with the seat runs its member.
// One that is being abandoned does, since its promotion may have succeeded unseen.
func (s EtcdPhase) RunsEtcd() bool { return s != Waiting && s != Adding }

// Turn is how far a host is with taking up a change.
type Turn string

// The turns. A change that needs no drain begins with Changing.
const (
	Draining  Turn = "Draining"
	Changing  Turn = "Changing"
	Rebooting Turn = "Rebooting"
	// Removed is for a leaving Node whose drain has begun.
	Removed Turn = "Removed"
)

// Cause is why a host is to be replaced.
type Cause string

// The causes.
const (
	Died  Cause = "Died"
	Asked Cause = "Asked"
)

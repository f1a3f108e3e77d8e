package rollout

import (
	"time"

	"github.com/muster/muster/internal/lifecycle"
)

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
	lifecycle.ClaimState
	// Runs is what the host has been told to run, once it IsSetUp.
	Runs Setups `json:"runs,omitzero"`
	// EtcdData is the Step at which the host got its present etcd data.
	EtcdData int `json:"seated,omitempty"`
	// Reboots is the last of Progress.Reboots that the host has been told to do, or was too new for.
	Reboots int `json:"reboots,omitempty"`
	// DeadSince is when repair began to count.
	DeadSince time.Time `json:"deadSince,omitzero"`
	// RejoinedAt is when its member was last given fresh data unasked. It is from format 2 on.
	RejoinedAt time.Time `json:"rejoinedAt,omitzero"`
	// Reinstall is from format 2 on.
	Reinstall Reinstall `json:"reinstall,omitzero"`
}

// Reinstall is what is stored about replacing a host's operating system.
type Reinstall struct {
	// Number counts those that were begun within the claim.
	Number int `json:"number,omitempty"`
	// Image and Stage are set while the host is lifecycle.Reinstalling.
	Image string         `json:"image,omitempty"`
	Stage ReinstallStage `json:"stage,omitempty"`
	// Held is set while one waits for data that it would erase. GivenUp is the order to go on, and lapses with that one reinstall.
	Held    bool `json:"held,omitempty"`
	GivenUp bool `json:"givenUp,omitempty"`
}

// ReinstallStage is how far a Reinstall has come.
type ReinstallStage string

// The stages, in order. An administrator's retry leads from ReinstallFailed back to ReinstallOrdered.
const (
	// ReinstallHalting has the agent stop all that the host runs.
	ReinstallHalting ReinstallStage = "Halting"
	ReinstallOrdered ReinstallStage = "Ordered"
	ReinstallFailed  ReinstallStage = "Failed"
	// ReinstallDone waits for the new system to serve.
	ReinstallDone ReinstallStage = "Done"
)

// Halts reports whether the host's power is about to be cut, or has been.
func (r Reinstall) Halts() bool { return r.Stage == ReinstallHalting || r.Stage == ReinstallOrdered }

// NewState returns that of a host that has just been claimed. It is a standby, and owes none of the reboots so far.
func (p *Progress) NewState() State {
	return State{ClaimState: lifecycle.NewClaim(), Reboots: p.Reboots}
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

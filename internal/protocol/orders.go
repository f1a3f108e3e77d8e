package protocol

import (
	"time"

	"github.com/muster/muster/api"
)

// SnapshotsPath, followed by a Snapshot's name, a slash and the file's digest or Streamed, takes a steward's snapshot.
const SnapshotsPath = api.ActionPrefix + "/agent/snapshots/"

// Streamed stands in SnapshotsPath for the digest of a snapshot that is sent as etcd writes it.
const Streamed = "streamed"

// EtcdMembership is a control-plane host's part in its cluster's etcd.
type EtcdMembership struct {
	// Off hosts are no members. They run neither etcd nor the rest of the control plane.
	Off bool `json:"off,omitempty"`
	// Data numbers the data directory, which is 0 for a founder. A member that joins anew gets a new number, and so never meets its old data.
	Data int `json:"data,omitempty"`
	// Members are the hosts that a member without data must name to start.
	Members []string `json:"members,omitempty"`
	// Founding members make a new cluster together, which is faster than joining one by one.
	Founding bool `json:"founding,omitempty"`
	// Restore, if set, is what Data is made from.
	Restore *Restore `json:"restore,omitempty"`
}

// Restore is the source of a rebuilt etcd: a snapshot's file or, without one, the host's own data directory of that number.
type Restore struct {
	Digest string `json:"digest,omitempty"`
	Data   int    `json:"data,omitempty"`
}

// NoDrainTimeout lets a drain take as long as it takes. It is a duration, so that agents of every version read it alike.
const NoDrainTimeout = 100 * 365 * 24 * time.Hour

// Orders are what a steward is to bring about now. Each may be carried out any number of times.
type Orders struct {
	// Step counts the changes to etcd's membership. A steward that finds a higher one in etcd has been superseded.
	Step int `json:"step,omitempty"`
	// Join is the one host that may be a learner. It is added if need be, and promoted once Promote is set.
	Join    string `json:"join,omitempty"`
	Promote bool   `json:"promote,omitempty"`
	// Leave is the host to take out of etcd.
	Leave string `json:"leave,omitempty"`
	// ShortOfDisk are the hosts whose members must not be defragmented.
	ShortOfDisk []string `json:"shortOfDisk,omitempty"`

	// Drain are the Nodes to empty and keep empty, and Remove those to empty and delete.
	// A Node that was drained stays cordoned while it is among those or Cordoned.
	Cordoned []string `json:"cordoned,omitempty"`
	Drain    []string `json:"drain,omitempty"`
	Remove   []string `json:"remove,omitempty"`
	// Erase are those of Remove whose data has been given up. Any other stays as it is for as long as a volume is tied to it.
	Erase []string `json:"erase,omitempty"`
	// Needless are those of Remove that leave only for being so. A pod that must not be evicted, and has come meanwhile, is waited for.
	Needless []string `json:"needless,omitempty"`
	// DrainTimeout is NoDrainTimeout unless the tenant has set one.
	DrainTimeout time.Duration `json:"drainTimeout,omitempty"`
	// Recount has the volumes read from the API itself, past the steward's cache.
	Recount bool `json:"recount,omitempty"`
	// Paused leaves Nodes cordoned, and neither evicts from them nor deletes them.
	Paused bool `json:"paused,omitempty"`

	// Snapshot is the name of the Snapshot to take.
	Snapshot string `json:"snapshot,omitempty"`
	// SnapshotWithoutLeader lets that come from the member with the longest log, if etcd has no leader.
	SnapshotWithoutLeader bool `json:"snapshotWithoutLeader,omitempty"`
	// Restored says that the Nodes come from a snapshot, so that those which do not match the peers must go.
	Restored bool `json:"restored,omitempty"`
	// Rewrite asks that no Secret needs any but the present keys.
	Rewrite Rewrite `json:"rewrite,omitzero"`
}

// Rewrite names one order to rewrite Secrets, by Trust's Stage and the Orders' Step. Restoring etcd so makes a new one.
type Rewrite struct {
	Stage int64 `json:"stage"`
	Step  int   `json:"step"`
}

// EtcdReport is a cluster's etcd as its steward finds it.
type EtcdReport struct {
	// Members is empty when no member answers.
	Members []EtcdMember `json:"members,omitempty"`
	// Problem is why an order about the members keeps failing, and SnapshotProblem why a snapshot does.
	Problem         string `json:"problem,omitempty"`
	SnapshotProblem string `json:"snapshotProblem,omitempty"`
	// Space is nil until a member has answered.
	Space *EtcdSpace `json:"space,omitempty"`
	// Corrupt is etcd's alarm of that name. It need not name a member.
	Corrupt bool `json:"corrupt,omitempty"`
	// Rewritten is the order that has been carried out, and HasPods whether any pod existed then.
	Rewritten Rewrite `json:"rewritten,omitzero"`
	HasPods   bool    `json:"hasPods,omitempty"`
}

// EtcdMember is one member of a cluster's etcd.
type EtcdMember struct {
	// Host is the peer of the member's name or at its address, or else that address.
	Host    string `json:"host"`
	Learner bool   `json:"learner,omitempty"`
	// Healthy members answer, and follow a leader.
	Healthy bool `json:"healthy,omitempty"`
	// Corrupt members are named by that alarm.
	Corrupt bool `json:"corrupt,omitempty"`
	// Index is how much of the log the member has applied. It is given only without a leader, when it stands still.
	Index uint64 `json:"index,omitempty"`
}

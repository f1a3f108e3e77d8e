package lifecycle

// ClaimState is how far a host has come in the cluster that holds it. It has four parts that vary independently: the Phase,
// the EtcdPhase, the Update and the Replacement. Only Do changes them. The zero value is a Working host that votes in etcd.
type ClaimState struct{ stored }

// NewClaim returns the state in which every claim begins: Standby.
func NewClaim() (s ClaimState) {
	s.setPhase(Standby)
	return s
}

// Phase is a claim's way through its cluster.
type Phase string

// The phases.
const (
	// Standby hosts are held ready, and run nothing.
	Standby Phase = "Standby"
	// Joining hosts have been added to a running cluster, or to its etcd, and have yet to serve.
	Joining Phase = "Joining"
	Working Phase = "Working"
	// Kept nodes would leave if they held no data. They leave etcd, and their pods run on.
	// If one has a Replacement too, its successor has been found.
	Kept Phase = "Kept"
	// Leaving hosts wait until their successors serve and etcd has let them go.
	Leaving Phase = "Leaving"
	// Removing hosts have their Node drained and deleted.
	Removing Phase = "Removing"
	// Wiping hosts have the order to wipe. The claim ends when the agent confirms it.
	Wiping Phase = "Wiping"
	// Releasing is Wiping for a standby, which has served nobody.
	Releasing Phase = "Releasing"
)

func (p Phase) isLeaving() bool { return p == Leaving || p == Removing }
func (p Phase) isWiping() bool  { return p == Wiping || p == Releasing }

// EtcdPhase is a control-plane host's place in etcd. On any other host it stays EtcdVoting, and means nothing.
type EtcdPhase string

// A host joins etcd by way of EtcdWaiting, EtcdAdding and EtcdLearning, and leaves by way of EtcdRetiring and EtcdRemoving.
const (
	EtcdWaiting  EtcdPhase = "Waiting"
	EtcdAdding   EtcdPhase = "Adding"
	EtcdLearning EtcdPhase = "Learning"
	EtcdVoting   EtcdPhase = "Voting"
	// EtcdRetiring hosts still vote, and have stopped serving the API.
	EtcdRetiring EtcdPhase = "Retiring"
	EtcdRemoving EtcdPhase = "Removing"
	// EtcdAbandoning hosts are being taken out again without having been seen to vote.
	EtcdAbandoning EtcdPhase = "Abandoning"
)

// RunsEtcd reports whether the host runs its etcd member. One that is being abandoned does, since its promotion may have succeeded unseen.
func (p EtcdPhase) RunsEtcd() bool { return p != EtcdWaiting && p != EtcdAdding }

// Votes reports whether the member counts towards the majority, as it does until its removal is done.
func (p EtcdPhase) Votes() bool { return p == EtcdVoting || p == EtcdRetiring || p == EtcdRemoving }

// Update is how far a host is with taking up a change.
type Update string

// An update that needs no drain begins with Changing, Rebooting or Reinstalling.
const (
	Steady    Update = "Steady"
	Draining  Update = "Draining"
	Changing  Update = "Changing"
	Rebooting Update = "Rebooting"
	// Reinstalling is from format 2 on.
	Reinstalling Update = "Reinstalling"
)

// Replacement is why another host is wanted in this one's place.
type Replacement string

// The causes of a replacement.
const (
	NotReplaced Replacement = ""
	Died        Replacement = "Died"
	Asked       Replacement = "Asked"
)

// IsStaying reports whether the host has not begun to leave. A Kept one has not.
func (s ClaimState) IsStaying() bool { return !s.IsLeaving() && !s.IsWiping() }

// IsLeaving reports whether the host is on its way out, and has no order to wipe yet.
func (s ClaimState) IsLeaving() bool { return s.Phase().isLeaving() }

// IsWiping reports whether the host has the order to wipe.
func (s ClaimState) IsWiping() bool { return s.Phase().isWiping() }

// IsActive reports whether the host runs anything.
func (s ClaimState) IsActive() bool { return !s.IsStandby() && !s.IsWiping() }

// IsUpdating reports whether the host has begun to take up a change, and is not back yet.
func (s ClaimState) IsUpdating() bool { return s.Update() != Steady }

// IsRestarting reports whether an update may have the host's programs down. Its Node gets no pods meanwhile.
func (s ClaimState) IsRestarting() bool { return s.Update() == Changing || s.IsBooting() }

// IsBooting reports whether an update takes the whole host down, so that its agent is expected to be silent.
func (s ClaimState) IsBooting() bool { return s.Update() == Rebooting || s.Update() == Reinstalling }

// KeepsDrained reports whether the host's Node is to be emptied, and to stay.
func (s ClaimState) KeepsDrained() bool { return s.IsParked() || s.Update() == Draining }

// IsReplaced reports whether another host is wanted in this one's place, or has taken it.
func (s ClaimState) IsReplaced() bool { return s.Replacement() != NotReplaced }

// AwaitsReplacement reports whether another host is to take this one's place, and none has yet.
func (s ClaimState) AwaitsReplacement() bool { return s.IsReplaced() && s.IsStaying() && !s.IsKept() }

// Unsettled reports whether a next step may depend on the host's having taken up its present plan.
func (s ClaimState) Unsettled() bool {
	return s.IsJoining() || s.Phase() == Removing || s.IsUpdating() || s.EtcdPhase() != EtcdVoting || s.NeedsFreshEtcd()
}

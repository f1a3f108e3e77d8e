package lifecycle

import (
	"cmp"
	"time"
)

// stored is a ClaimState as the store has it. Format 1 fixes this JSON, since older managers read and write it too.
//
// The fields are exported for encoding/json. ClaimState has a method with the name of each, so no other package can assign to them.
// A MarshalJSON would hide them too, but the store could then not keep the fields that a later build adds to a claim.
type stored struct {
	// These four spell the Phase, together with an Update of storedRemoved.
	Phase     string `json:"stage,omitempty"`
	IsStandby bool   `json:"standby,omitempty"`
	IsJoining bool   `json:"joining,omitempty"`
	IsKept    bool   `json:"kept,omitempty"`

	EtcdPhase   EtcdPhase   `json:"seat,omitempty"`
	EtcdSince   time.Time   `json:"seatSince,omitzero"`
	Update      Update      `json:"turn,omitempty"`
	UpdateSince time.Time   `json:"turnSince,omitzero"`
	Replacement Replacement `json:"replace,omitempty"`
	IsSetUp     bool        `json:"setUp,omitempty"`
	IsParked    bool        `json:"parked,omitempty"`

	// From format 2 on.
	NeedsFreshEtcd bool `json:"freshEtcd,omitempty"`
}

const (
	storedLeaving = "Draining"
	storedWiping  = "Wiping"
	storedRemoved = "Removed"
)

// Phase returns how far the host has come.
func (s ClaimState) Phase() Phase {
	switch in := &s.stored; {
	case in.Phase == storedWiping && in.IsStandby:
		return Releasing
	case in.Phase == storedWiping:
		return Wiping
	case in.Phase == storedLeaving && in.Update == storedRemoved:
		return Removing
	case in.Phase == storedLeaving:
		return Leaving
	case in.IsStandby:
		return Standby
	case in.IsKept:
		return Kept
	case in.IsJoining:
		return Joining
	}
	return Working
}

func (s *stored) setPhase(phase Phase) {
	s.Phase, s.IsStandby, s.IsJoining, s.IsKept = "", phase == Standby || phase == Releasing, phase == Joining, phase == Kept
	if phase.isLeaving() {
		s.Phase = storedLeaving
	} else if phase.isWiping() {
		s.Phase = storedWiping
	}
	if phase == Removing {
		s.Update = storedRemoved
	} else if s.Update == storedRemoved {
		s.Update = ""
	}
}

// IsStandby is true also while a standby is being released.
func (s ClaimState) IsStandby() bool { return s.stored.IsStandby }

// IsJoining reports whether the Phase is Joining.
func (s ClaimState) IsJoining() bool { return s.Phase() == Joining }

// IsKept reports whether the Phase is Kept.
func (s ClaimState) IsKept() bool { return s.Phase() == Kept }

// EtcdPhase returns the host's place in etcd.
func (s ClaimState) EtcdPhase() EtcdPhase { return cmp.Or(s.stored.EtcdPhase, EtcdVoting) }

func (s *stored) setEtcdPhase(phase EtcdPhase) {
	if s.EtcdPhase = phase; phase == EtcdVoting {
		s.EtcdPhase = ""
	}
}

// EtcdSince returns when the EtcdPhase began. It is zero for a host that may join at once.
func (s ClaimState) EtcdSince() time.Time { return s.stored.EtcdSince }

// Update returns how far the host is with taking up a change.
func (s ClaimState) Update() Update {
	if s.stored.Update == "" || s.stored.Update == storedRemoved {
		return Steady
	}
	return s.stored.Update
}

func (s *stored) setUpdate(update Update) {
	if update != Steady {
		s.Update = update
	} else if s.Update != storedRemoved {
		s.Update = ""
	}
}

// UpdateSince returns when the last step of an update, or the Node's removal, began. It stays when that is over.
// It goes into the plan's digest, so that no report on an earlier, equal plan passes for one on this.
func (s ClaimState) UpdateSince() time.Time { return s.stored.UpdateSince }

// Replacement returns why another host is wanted in this one's place.
func (s ClaimState) Replacement() Replacement { return s.stored.Replacement }

func (s *stored) setReplacement(cause Replacement) { s.Replacement = cause }

// NeedsFreshEtcd reports whether the host's member is to leave etcd, and to join again without its data.
func (s ClaimState) NeedsFreshEtcd() bool { return s.stored.NeedsFreshEtcd }

func (s *stored) setNeedsFreshEtcd(needs bool) { s.NeedsFreshEtcd = needs }

// IsSetUp reports whether the host has been given something to run. Until then it gets no plan, unless it is a standby.
func (s ClaimState) IsSetUp() bool { return s.stored.IsSetUp }

// IsParked reports whether the host's Node is kept empty at an operator's wish.
func (s ClaimState) IsParked() bool { return s.stored.IsParked }

// CorrectTimes lets its caller mend the times that a wrong clock has stored.
func (s *ClaimState) CorrectTimes(correct func(*time.Time)) {
	correct(&s.stored.EtcdSince)
	correct(&s.stored.UpdateSince)
}

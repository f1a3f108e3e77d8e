package lifecycle

import (
	"fmt"
	"slices"
	"time"
)

// Event is something that happens to a claim.
type Event string

// The events of a host's way through its cluster.
const (
	// Found puts a standby to work in a new cluster, whose control-plane hosts start as etcd's members. Join and JoinControlPlane do that in a running cluster.
	Found            Event = "Found"
	Join             Event = "Join"
	JoinControlPlane Event = "JoinControlPlane"
	Serve            Event = "Serve"
	Leave            Event = "Leave"
	Keep             Event = "Keep"
	// Retain gives a kept host a place again, and Rejoin one that must first get back into etcd.
	Retain     Event = "Retain"
	Rejoin     Event = "Rejoin"
	RemoveNode Event = "RemoveNode"
	// Wipe is for a node, HandOver for a gateway and Release for a standby. TearDown waits for nothing, as when the cluster is deleted.
	Wipe     Event = "Wipe"
	HandOver Event = "HandOver"
	Release  Event = "Release"
	TearDown Event = "TearDown"
)

// The events of an etcd member.
const (
	AddMember    Event = "AddMember"
	Learn        Event = "Learn"
	Promote      Event = "Promote"
	Abandon      Event = "Abandon"
	Retire       Event = "Retire"
	Reinstate    Event = "Reinstate"
	RemoveMember Event = "RemoveMember"
	// AskFreshEtcd lets a member that stays Retire, so that it joins anew. KeepEtcdData takes that back.
	AskFreshEtcd Event = "AskFreshEtcd"
	KeepEtcdData Event = "KeepEtcdData"
	// MemberGone is etcd's word that it no longer lists the host.
	MemberGone Event = "MemberGone"
	// DiscardEtcd is for every control-plane host when etcd is rebuilt, and SeedEtcd then for the one that it is rebuilt on.
	DiscardEtcd Event = "DiscardEtcd"
	SeedEtcd    Event = "SeedEtcd"
	// FindVoting corrects a store that was restored from before the host joined.
	FindVoting Event = "FindVoting"
)

// The events of an update, and of a replacement.
const (
	Drain  Event = "Drain"
	Change Event = "Change"
	Reboot Event = "Reboot"
	// Reinstall may take the place of any other update, since repair does not wait for a dead host's to end.
	Reinstall Event = "Reinstall"
	// Correct gives a host that is restarting something else to run, and its full time again.
	Correct   Event = "Correct"
	EndUpdate Event = "EndUpdate"
	// ChangeAddress restarts a host's programs outside the rollout's order. The host is awaited like any that restarts.
	ChangeAddress Event = "ChangeAddress"

	AskReplacement    Event = "AskReplacement"
	CancelReplacement Event = "CancelReplacement"
	PronounceDead     Event = "PronounceDead"
	Reprieve          Event = "Reprieve"
)

// transitions has every legal step. An event takes the first of its rows that fits.
var transitions = map[Event][]transition{
	Found:            {{phase: from(Standby).to(Working)}},
	Join:             {{phase: from(Standby).to(Joining)}},
	JoinControlPlane: {{phase: from(Standby).to(Joining), etcd: to(EtcdWaiting)}},
	Serve:            {{phase: from(Joining).to(Working), etcd: from(EtcdVoting)}},
	Leave:            {{phase: from(Joining, Working, Kept).to(Leaving)}},
	Keep:             {{phase: from(Joining, Working, Leaving).to(Kept)}, {phase: from(Removing).to(Kept), clock: startUpdateClock}},
	Retain:           {{phase: from(Kept).to(Working)}},
	Rejoin:           {{phase: from(Kept).to(Joining)}},
	RemoveNode:       {{phase: from(Leaving).to(Removing), etcd: from(EtcdWaiting, EtcdVoting), update: to(Steady), clock: startUpdateClock}},
	Wipe:             {{phase: from(Removing).to(Wiping)}},
	HandOver:         {{phase: from(Leaving).to(Wiping)}},
	Release:          {{phase: from(Standby).to(Releasing)}},
	TearDown:         {{phase: from(Standby).to(Releasing)}, {phase: active.to(Wiping)}},

	AddMember: {{phase: from(Joining, Working).to(Joining), etcd: from(EtcdWaiting).to(EtcdAdding), clock: startEtcdClock}},
	Learn:     {{phase: active, etcd: from(EtcdAdding).to(EtcdLearning), clock: startEtcdClock}},
	Promote:   {{phase: active, etcd: from(EtcdLearning).to(EtcdVoting), clock: startEtcdClock}},
	// Only a learner can have been promoted unseen. The steward clears away any other new member unasked.
	Abandon: {
		{phase: active, etcd: from(EtcdAdding).to(EtcdWaiting), clock: startEtcdClock},
		{phase: active, etcd: from(EtcdLearning).to(EtcdAbandoning), clock: startEtcdClock},
	},
	AskFreshEtcd: {{phase: from(Joining, Working), etcd: from(EtcdVoting), fresh: to(true)}},
	KeepEtcdData: {{etcd: from(EtcdVoting), fresh: from(true).to(false)}},
	Retire: {
		{phase: from(Kept, Leaving, Removing), etcd: from(EtcdVoting).to(EtcdRetiring), clock: startEtcdClock},
		{phase: from(Joining, Working), etcd: from(EtcdVoting).to(EtcdRetiring), fresh: from(true), clock: startEtcdClock},
	},
	Reinstate:    {{phase: active, etcd: from(EtcdRetiring, EtcdRemoving).to(EtcdVoting), clock: startEtcdClock}},
	RemoveMember: {{phase: active, etcd: from(EtcdRetiring).to(EtcdRemoving), clock: startEtcdClock}},
	// Only a host that failed to join must wait before it tries again.
	MemberGone: {
		{phase: active, etcd: from(EtcdAbandoning).to(EtcdWaiting), clock: startEtcdClock},
		{phase: active, etcd: from(EtcdVoting, EtcdRetiring, EtcdRemoving).to(EtcdWaiting), fresh: to(false), clock: clearEtcdClock},
	},
	DiscardEtcd: {{phase: active, etcd: to(EtcdWaiting), fresh: to(false), clock: clearEtcdClock}},
	SeedEtcd:    {{phase: from(Working).to(Joining), etcd: from(EtcdWaiting).to(EtcdVoting)}, {phase: active, etcd: from(EtcdWaiting).to(EtcdVoting)}},
	FindVoting:  {{phase: active, etcd: to(EtcdVoting)}},

	Drain:     {{phase: from(Joining, Working, Kept, Leaving), update: from(Steady).to(Draining), clock: startUpdateClock}},
	Change:    {{phase: updatable, update: from(Steady, Draining).to(Changing), clock: startUpdateClock}},
	Reboot:    {{phase: updatable, update: from(Steady, Draining).to(Rebooting), clock: startUpdateClock}},
	Reinstall: {{phase: updatable, update: to(Reinstalling), clock: startUpdateClock}},
	Correct:   {{update: from(Changing, Rebooting, Reinstalling), clock: startUpdateClock}},
	EndUpdate: {{update: from(Draining, Changing, Rebooting, Reinstalling).to(Steady)}},
	ChangeAddress: {
		{phase: updatable, update: from(Steady, Draining).to(Changing), clock: startUpdateClock},
		{phase: updatable, clock: startUpdateClock},
		{phase: from(Removing)},
	},

	AskReplacement:    {{replacement: to(Asked)}},
	CancelReplacement: {{phase: from(Standby, Joining, Working, Kept), replacement: to(NotReplaced)}},
	PronounceDead:     {{phase: from(Standby, Joining, Working), replacement: from(NotReplaced).to(Died)}},
	Reprieve:          {{phase: from(Standby, Joining, Working, Kept), replacement: from(Died).to(NotReplaced)}},
}

var (
	active    = from(Joining, Working, Kept, Leaving, Removing)
	updatable = from(Standby, Joining, Working, Kept, Leaving)
)

type transition struct {
	phase       move[Phase]
	etcd        move[EtcdPhase]
	update      move[Update]
	replacement move[Replacement]
	fresh       move[bool]
	clock       func(*stored, time.Time)
}

func startEtcdClock(s *stored, now time.Time)   { s.EtcdSince = now }
func clearEtcdClock(s *stored, _ time.Time)     { s.EtcdSince = time.Time{} }
func startUpdateClock(s *stored, now time.Time) { s.UpdateSince = now }

// move is what a transition asks of one part of the state, and does to it. The zero value asks and does nothing.
type move[S comparable] struct {
	origins []S
	target  *S
}

func from[S comparable](origins ...S) move[S] { return move[S]{origins: origins} }
func to[S comparable](target S) move[S]       { return move[S]{target: &target} }
func (m move[S]) to(target S) move[S]         { return move[S]{m.origins, &target} }
func (m move[S]) fits(state S) bool           { return m.origins == nil || slices.Contains(m.origins, state) }

func (m move[S]) make(set func(S)) {
	if m.target != nil {
		set(*m.target)
	}
}

// Do takes the transition for an event. If the state has none, it returns an error and changes nothing.
func (s *ClaimState) Do(event Event, now time.Time) error {
	for _, t := range transitions[event] {
		if t.phase.fits(s.Phase()) && t.etcd.fits(s.EtcdPhase()) && t.update.fits(s.Update()) && t.replacement.fits(s.Replacement()) && t.fresh.fits(s.NeedsFreshEtcd()) {
			t.phase.make(s.setPhase)
			t.etcd.make(s.setEtcdPhase)
			t.update.make(s.setUpdate)
			t.replacement.make(s.setReplacement)
			t.fresh.make(s.setNeedsFreshEtcd)
			if t.clock != nil {
				t.clock(&s.stored, now)
			}
			return nil
		}
	}
	return fmt.Errorf("%s is not possible for a claim that is %s", event, s.Describe())
}

// MarkSetUp notes that the host has been given something to run. That is never undone.
func (s *ClaimState) MarkSetUp() { s.stored.IsSetUp = true }

// Park has an active host's Node kept empty at an operator's wish, or ends that.
func (s *ClaimState) Park(wished bool) { s.stored.IsParked = wished && s.IsActive() }

// Describe names the phase, and each other part that is not as usual.
func (s ClaimState) Describe() string {
	text := string(s.Phase())
	if s.EtcdPhase() != EtcdVoting {
		text += ", etcd " + string(s.EtcdPhase())
	}
	if s.NeedsFreshEtcd() {
		text += ", needs fresh etcd data"
	}
	if s.IsUpdating() {
		text += ", " + string(s.Update())
	}
	if s.IsReplaced() {
		text += ", replacement " + string(s.Replacement())
	}
	if s.IsParked() {
		text += ", parked"
	}
	return text
}

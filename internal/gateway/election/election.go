// Package election decides which of a cluster's hosts holds a floating address. It does no I/O: messages and
// the passing of time come in as arguments.
//
// There is no quorum, since the last gateway alive must serve. So each side of a partition may have a holder;
// when they meet, the one that took the address later keeps it.
package election

import (
	"cmp"
	"net/netip"
	"time"
)

const (
	// Tick is how often a Voter is stepped.
	Tick = 100 * time.Millisecond
	// Beat is the time between a Voter's messages.
	Beat = 2 * Tick
	// Silence is how long a candidate may go unheard before it counts as dead.
	Silence = 7 * Tick

	// longestStep bounds the time that one step counts for. A process that was not running has not been listening,
	// so a stall of its own never makes it think others dead.
	longestStep = 2 * Tick
	// vouched is how long after a contact with the network a rival's silence counts. So a short cut of this host's own condemns nobody.
	vouched = Beat + Tick/2
	// deafness is the gap in contact with the network after which a Voter may have missed the holder.
	deafness = 3 * Beat
	// isolation is the gap after which a holder lets go.
	isolation = 2 * time.Second
)

// Standing is what a candidate says of itself. Nobody is ranked by another's plan, so plans that differ do no harm.
type Standing struct {
	// Fit candidates have their rules in the kernel.
	Fit bool `json:"fit,omitempty"`
	// Informed candidates know where every port leads.
	Informed bool `json:"informed,omitempty"`
	Yielding bool `json:"yielding,omitempty"`
}

// Message is a candidate's whole state.
type Message struct {
	Name string `json:"name"`
	// Address is where the sender listens.
	Address netip.Addr `json:"address"`
	Standing
	// Willing is true if the sender would take the address were it free.
	Willing bool `json:"willing,omitempty"`
	Holding bool `json:"holding,omitempty"`
	// Term is the one in which the sender took the address or, if it does not hold it, the highest that it knows.
	Term uint64 `json:"term,omitempty"`
}

// Decision is what to do after a step.
type Decision struct {
	Hold bool
	// Claim is set when neighbours may believe that another host has the address.
	Claim bool
	// Send is set when the Voter's Message is due.
	Send bool
	// Probe is set when no candidate has been heard lately: something else must show that the network is there.
	Probe bool
}

type rival struct {
	Message
	// silence is how long it has gone unheard while others could be heard.
	silence time.Duration
}

// Voter is one candidate.
type Voter struct {
	self    Message
	rivals  map[string]rival
	highest uint64
	// contested is set when, since the last step, a rival has claimed the address, let it go, or come back from where it may have.
	contested bool

	// These are times on the Voter's own clock.
	now, sent, heard, contact time.Duration
	// listened is how long it has been in contact since it was last deaf.
	listened time.Duration
}

// NewVoter returns a candidate that has heard nothing yet. One whose host still has the address from an earlier
// process holds on to it, in a term that loses to every other.
func NewVoter(name string, address netip.Addr, holding bool) *Voter {
	return &Voter{self: Message{Name: name, Address: address, Holding: holding}, rivals: map[string]rival{}, sent: -Beat, heard: -Silence}
}

// Message returns what to tell the others.
func (v *Voter) Message() Message { return v.self }

// Farewell returns the last message of a candidate that stops, upon which the others need not wait for its silence.
func (v *Voter) Farewell() Message {
	return Message{Name: v.self.Name, Address: v.self.Address, Term: v.highest}
}

// Hear takes in another candidate's message.
func (v *Voter) Hear(m Message) {
	if m.Name == v.self.Name {
		return
	}
	v.Touch()
	was, known := v.rivals[m.Name]
	v.rivals[m.Name], v.heard, v.highest = rival{Message: m}, v.now, max(v.highest, m.Term)
	v.contested = v.contested || m.Holding || was.Holding || !known
}

// Touch notes that the router or another of the cluster's hosts has answered.
func (v *Voter) Touch() {
	if v.now-v.contact > deafness {
		v.listened = 0
	}
	v.contact = v.now
}

// Rivals returns the addresses of the candidates that are heard, whether or not this host's plan lists them yet.
func (v *Voter) Rivals() (addresses []netip.Addr) {
	for _, r := range v.rivals {
		addresses = append(addresses, r.Address)
	}
	return addresses
}

// Holder returns the candidate that holds the address, as far as this one knows.
func (v *Voter) Holder() (holder Message, found bool) {
	if v.self.Holding {
		holder = v.self
	}
	for _, r := range v.rivals {
		if r.Holding && (!holder.Holding || r.outlasts(holder)) {
			holder = r.Message
		}
	}
	return holder, holder.Holding
}

// Step lets time pass, and decides.
func (v *Voter) Step(elapsed time.Duration, standing Standing) Decision {
	elapsed = min(elapsed, longestStep)
	v.now += elapsed
	inContact := v.now-v.contact <= vouched
	if !inContact {
		elapsed = 0
	}
	v.listened += elapsed
	for name, r := range v.rivals {
		r.silence += elapsed
		if v.rivals[name] = r; r.silence > Silence {
			delete(v.rivals, name)
		}
	}
	before := v.self
	v.self.Standing = standing
	v.self.Willing = standing.Fit && v.now-v.contact <= deafness && v.listened >= Silence

	holder, held := v.Holder()
	switch {
	case v.self.Holding:
		v.self.Holding = holder.Name == v.self.Name && v.now-v.contact <= isolation
	case v.isNext() && (!held || v.self.replaces(holder)):
		v.highest++
		v.self.Holding, v.self.Term = true, v.highest
	}
	if !v.self.Holding {
		v.self.Term = v.highest
	}

	decision := Decision{Hold: v.self.Holding, Claim: v.self.Holding && (!before.Holding || v.contested)}
	v.contested = false
	// Half a tick early, or a timer's jitter would make every other beat late.
	if decision.Send = v.self != before || v.now-v.sent > Beat-Tick/2; decision.Send {
		v.sent = v.now
	}
	decision.Probe = !inContact || decision.Send && v.now-v.heard > vouched
	return decision
}

// isNext reports whether no candidate without the address has a better right to it.
func (v *Voter) isNext() bool {
	for _, r := range v.rivals {
		if r.Willing && !r.Holding && r.precedes(v.self) {
			return false
		}
	}
	return v.self.Willing
}

func (m Message) precedes(other Message) bool {
	switch {
	case m.Informed != other.Informed:
		return m.Informed
	case m.Yielding != other.Yielding:
		return other.Yielding
	}
	return m.Name < other.Name
}

// replaces reports whether m takes the address from a live holder, which keeps it until it hears of the new term.
func (m Message) replaces(holder Message) bool {
	return !holder.Fit || holder.Yielding && m.Informed && !m.Yielding
}

func (m Message) outlasts(other Message) bool {
	return cmp.Or(cmp.Compare(m.Term, other.Term), cmp.Compare(other.Name, m.Name)) > 0
}

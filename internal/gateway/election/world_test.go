package election

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"pgregory.net/rapid"
)

const (
	// moment is the simulation's step, and how long a message takes.
	moment = 10 * time.Millisecond
	// settling is long enough for any election to end.
	settling = 5 * time.Second
	promised = 2 * time.Second
)

type candidate struct {
	name string
	// voter is nil while the host is dead.
	voter    *Voter
	standing Standing
	// knows are the candidates in its plan.
	knows []*candidate
	// A paused candidate does not run, and a cut one reaches nothing.
	paused, cut bool
	// side is its part of a partition; each has a router.
	side int

	address       netip.Addr
	stepped, next time.Duration
	inbox         []Message
	answered      bool
}

func (c *candidate) active() bool  { return c.voter != nil && !c.paused && !c.cut }
func (c *candidate) holding() bool { return c.voter != nil && c.voter.Message().Holding }
func (c *candidate) boot()         { c.voter, c.inbox = NewVoter(c.name, c.address, false), nil }

type world struct {
	*rapid.T
	now time.Duration
	all []*candidate
	// believed is whose claim the neighbours heard last.
	believed *candidate
}

func newWorld(t *rapid.T, least int) *world {
	w := &world{T: t}
	for i := range rapid.IntRange(least, 5).Draw(t, "candidates") {
		c := &candidate{name: fmt.Sprint("g", i), address: netip.AddrFrom4([4]byte{10, 0, 0, byte(i)}), standing: Standing{Fit: true, Informed: true}}
		c.next = moment * time.Duration(rapid.IntRange(0, 9).Draw(t, "phase"))
		c.boot()
		// Of any two, at least one has a plan that lists the other.
		for _, other := range w.all {
			lists := rapid.IntRange(0, 2).Draw(t, "lists")
			if lists != 1 {
				c.knows = append(c.knows, other)
			}
			if lists != 2 {
				other.knows = append(other.knows, c)
			}
		}
		w.all = append(w.all, c)
	}
	return w
}

// run lets time pass, and calls each check at every moment.
func (w *world) run(d time.Duration, checks ...func()) {
	for end := w.now + d; w.now < end; w.now += moment {
		for _, c := range w.all {
			if c.voter != nil && !c.paused {
				w.tick(c)
			}
		}
		for _, check := range checks {
			check()
		}
	}
}

// tick steps before it reads, which is the worse order for a candidate that has been paused.
func (w *world) tick(c *candidate) {
	if w.now >= c.next {
		decision := c.voter.Step(w.now-c.stepped, c.standing)
		c.stepped, c.next = w.now, w.now+Tick
		for _, other := range w.all {
			addressed := slices.Contains(c.knows, other) || slices.Contains(c.voter.Rivals(), other.address)
			if decision.Send && addressed && !c.cut && !other.cut && c.side == other.side {
				other.inbox = append(other.inbox, c.voter.Message())
			}
		}
		if decision.Claim && !c.cut {
			w.believed = c
		}
		c.answered = decision.Probe && !c.cut
		return
	}
	for _, m := range c.inbox {
		c.voter.Hear(m)
	}
	if c.answered {
		c.voter.Touch()
	}
	c.inbox, c.answered = nil, false
}

func (w *world) holders() []*candidate {
	return slices.DeleteFunc(slices.Clone(w.all), func(c *candidate) bool { return !c.active() || !c.holding() })
}

func (w *world) holder() *candidate {
	holders := w.holders()
	if len(holders) != 1 {
		w.Fatalf("at %s the address has %d holders", w.now, len(holders))
	}
	return holders[0]
}

func (w *world) staysWith(c *candidate) func() {
	return func() {
		for _, other := range w.holders() {
			if other != c {
				w.Fatalf("at %s %s has taken the address from %s", w.now, other.name, c.name)
			}
		}
		if !c.holding() {
			w.Fatalf("at %s %s has let the address go", w.now, c.name)
		}
	}
}

func (w *world) pick() *candidate { return w.all[rapid.IntRange(0, len(w.all)-1).Draw(w.T, "who")] }

func (w *world) upTo(most time.Duration) time.Duration {
	return moment * time.Duration(rapid.IntRange(0, int(most/moment)).Draw(w.T, "moments"))
}

func (w *world) fail(c *candidate) {
	switch rapid.SampledFrom([]string{"dies", "hangs", "is cut off"}).Draw(w.T, "fault") {
	case "dies":
		c.voter = nil
	case "hangs":
		c.paused = true
	default:
		c.cut = true
	}
}

func (c *candidate) mend() {
	if c.paused, c.cut, c.side = false, false, 0; c.voter == nil {
		c.boot()
	}
}

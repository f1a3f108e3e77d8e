package election

import (
	"flag"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// Runs repeat unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }

func TestOneHolderRemainsWhenFaultsStop(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, 1)
		for range rapid.IntRange(0, 20).Draw(t, "events") {
			switch c := w.pick(); rapid.IntRange(0, 3).Draw(t, "event") {
			case 0:
				w.fail(c)
			case 1:
				c.mend()
			case 2:
				c.side = 1
			default:
				c.standing = rapid.Make[Standing]().Draw(t, "standing")
			}
			w.run(w.upTo(3 * time.Second))
		}
		for _, c := range w.all {
			c.mend()
			c.standing.Fit, c.standing.Informed = true, true
		}
		w.run(settling)
		holder := w.holder()
		if holder.standing.Yielding && slices.ContainsFunc(w.all, func(c *candidate) bool { return !c.standing.Yielding }) {
			t.Fatalf("%s yields, and has not been replaced", holder.name)
		}
		w.run(settling, w.staysWith(holder))
	})
}

func TestAddressMovesInTimeAndOnlyOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, 2)
		w.run(settling + w.upTo(Beat))
		old := w.holder()
		w.fail(old)
		w.run(promised - 3*Tick)
		next := w.holder()
		w.run(w.upTo(settling), w.staysWith(next))
		w.run(promised)
		if old.cut && old.holding() {
			t.Fatal("a holder that is cut off keeps the address")
		}
		old.mend()
		w.run(Beat + Tick)
		w.run(settling, w.staysWith(next))
		if w.believed != next {
			t.Fatalf("%s holds the address, and neighbours send to %s", next.name, w.believed.name)
		}
	})
}

func TestNothingThatBefallsOthersMovesTheAddress(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, 2)
		w.run(settling)
		holder := w.holder()
		for range 10 {
			if c := w.pick(); c == holder {
				continue
			} else if c.active() {
				w.fail(c)
			} else {
				c.mend()
			}
			w.run(w.upTo(3*time.Second), w.staysWith(holder))
		}
	})
}

func TestStallsDoNotMoveTheAddress(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, 2)
		w.run(settling)
		holder := w.holder()
		for range 10 {
			// Either the machine under all of them stalls, or the holder alone does for less than its silence.
			stalled, length := w.all, w.upTo(settling)
			if rapid.Bool().Draw(t, "alone") {
				stalled, length = []*candidate{holder}, w.upTo(Silence-2*Beat)
			}
			for _, paused := range []bool{true, false} {
				for _, c := range stalled {
					c.paused = paused
				}
				w.run(length, w.staysWith(holder))
				length = 2 * Beat
			}
		}
	})
}

func TestHandoverLeavesNoGap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, 2)
		w.run(settling)
		old := w.holder()
		for _, c := range w.all {
			c.standing = Standing{Fit: true, Informed: c == old, Yielding: c == old}
		}
		w.run(settling, w.staysWith(old))
		for _, c := range w.all {
			c.standing.Informed = true
		}
		w.run(settling, func() {
			if len(w.holders()) == 0 {
				t.Fatalf("at %s nobody has the address", w.now)
			}
		})
		if w.holder() == old {
			t.Fatal("the address was not handed over")
		}
	})
}

func TestLaterHolderWinsWhenAPartitionHeals(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, 2)
		w.run(settling)
		old := w.holder()
		old.side = 1
		w.run(settling + w.upTo(Beat))
		if len(w.holders()) != 2 {
			t.Fatalf("two sides have %d holders", len(w.holders()))
		}
		// The neighbours on its side have heard of no other.
		old.side, w.believed = 0, old
		w.run(promised)
		if holder := w.holder(); holder == old || w.believed != holder {
			t.Fatalf("%s holds the address, and neighbours send to %s", holder.name, w.believed.name)
		}
	})
}

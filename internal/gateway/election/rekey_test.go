package election

import (
	"net/netip"
	"testing"
)

func TestCandidatesHearEachOtherWhileTheKeyIsReplaced(t *testing.T) {
	address, old, young := netip.MustParseAddr("10.0.0.200"), []byte("old"), []byte("new")
	a, b := NewWire(old, address, 1), NewWire(old, address, 2)
	for step, keys := range [][2][]byte{{old, young}, {young, old}, {young, nil}} {
		for _, w := range []*Wire{a, b} {
			w.SetKeys(keys[0], keys[1])
			_, heardA := b.Open(a.Seal(Message{}))
			if _, heardB := a.Open(b.Seal(Message{})); !heardA || !heardB {
				t.Errorf("in step %d, a is heard: %t, and b: %t", step, heardA, heardB)
			}
		}
	}
	for _, key := range [][]byte{old, nil} {
		if _, heard := a.Open(NewWire(key, address, 3).Seal(Message{})); heard {
			t.Errorf("the key %q is accepted", key)
		}
	}
}

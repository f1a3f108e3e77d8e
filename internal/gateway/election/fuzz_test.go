package election

import (
	"crypto/sha256"
	"maps"
	"net/netip"
	"slices"
	"testing"
)

func FuzzADatagramCountsOnceAndOnlyIfSigned(f *testing.F) {
	newWire := func() *Wire { return NewWire([]byte("key"), netip.MustParseAddr("10.0.0.200"), 1) }
	f.Add(newWire().Seal(Message{Name: "g1", Address: netip.MustParseAddr("10.0.0.1"), Holding: true, Term: 7})[sha256.Size:])
	f.Add([]byte(`{"format":2,"run":1,"serial":1}`))
	f.Add([]byte(`{"format":1,"serial":18446744073709551615,"address":"::1"}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		receiver := newWire()
		if _, ok := receiver.Open(slices.Concat(make([]byte, sha256.Size), body)); ok {
			t.Fatal("it counts without a signature")
		}
		signed := slices.Concat(receiver.sign([]byte("key"), body), body)
		message, ok := receiver.Open(signed)
		if _, again := receiver.Open(signed); again {
			t.Error("it counts twice")
		}
		if relayed, _ := newWire().Open(newWire().Seal(message)); ok && relayed != message {
			t.Errorf("%+v arrives as %+v", message, relayed)
		}
	})
}

func FuzzSeveralMessagesCountOnceAndOnlyIfSigned(f *testing.F) {
	newWire := func() *Wire { return NewWire([]byte("key"), netip.Addr{}, 1) }
	f.Add(newWire().SealSeveral(map[netip.Addr]Message{
		netip.MustParseAddr("10.0.0.200"): {Name: "h1", Address: netip.MustParseAddr("10.0.0.1"), Holding: true, Term: 7}, netip.MustParseAddr("fd00::1"): {},
	})[sha256.Size:])
	f.Add([]byte(`{"format":1,"serial":1,"several":{"":null,"fe80::1%a":{}}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		receiver := newWire()
		if len(receiver.OpenSeveral(slices.Concat(make([]byte, sha256.Size), body))) > 0 {
			t.Fatal("they count without a signature")
		}
		signed := slices.Concat(receiver.sign([]byte("key"), body), body)
		several := receiver.OpenSeveral(signed)
		if len(receiver.OpenSeveral(signed)) > 0 {
			t.Error("they count twice")
		}
		if relayed := newWire().OpenSeveral(newWire().SealSeveral(several)); !maps.Equal(relayed, several) {
			t.Errorf("%+v arrive as %+v", several, relayed)
		}
	})
}

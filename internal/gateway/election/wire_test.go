package election

import (
	"net/netip"
	"testing"
)

func TestWireAcceptsOnlyFreshMessagesOfItsElection(t *testing.T) {
	key, address := []byte("key"), netip.MustParseAddr("10.0.0.200")
	sender, receiver := NewWire(key, address, 1), NewWire(key, address, 2)
	message := Message{Name: "g1", Address: netip.MustParseAddr("10.0.0.1"), Standing: Standing{Fit: true}, Holding: true, Term: 7}
	earlier, later := sender.Seal(message), sender.Seal(message)
	if got, ok := receiver.Open(later); !ok || got != message {
		t.Fatalf("got %+v, %t", got, ok)
	}
	altered := sender.Seal(message)
	altered[len(altered)-2]++
	for what, datagram := range map[string][]byte{
		"repeated": later, "overtaken": earlier, "altered": altered, "empty": nil,
		"under another key":   NewWire([]byte("other"), address, 3).Seal(message),
		"for another address": NewWire(key, address.Next(), 4).Seal(message),
	} {
		if _, ok := receiver.Open(datagram); ok {
			t.Errorf("a datagram that is %s was accepted", what)
		}
	}
	if _, ok := receiver.Open(NewWire(key, address, 5).Seal(message)); !ok {
		t.Error("a sender that has restarted is not heard")
	}
}

package election

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"net/netip"
	"slices"
	"sync/atomic"
)

// wireFormat is the version of the datagrams. Those of another are ignored.
const wireFormat = 1

type envelope struct {
	Format int `json:"format"`
	// Run is different for each process, and Serial counts its datagrams. Clocks play no part, since they may step back.
	Run    uint64 `json:"run"`
	Serial uint64 `json:"serial"`
	Message
	// Several takes the place of Message where one socket serves the elections of many addresses.
	Several map[netip.Addr]Message `json:"several,omitempty"`
}

// Wire turns messages into datagrams that only the holders of a key can make, and accepts each at most once.
// Seal, Open and SetKeys may run at the same time as each other.
type Wire struct {
	keys        atomic.Pointer[keys]
	floating    netip.Addr
	run, serial uint64
	latest      map[uint64]uint64
}

type keys struct{ own, other []byte }

// NewWire returns a Wire for the election of one address. run must be random.
func NewWire(key []byte, floating netip.Addr, run uint64) *Wire {
	w := &Wire{floating: floating, run: run, latest: map[uint64]uint64{}}
	w.SetKeys(key, nil)
	return w
}

// SetKeys has the Wire sign with one key, and also accept another unless that is empty.
func (w *Wire) SetKeys(own, other []byte) { w.keys.Store(&keys{own, other}) }

// Seal returns the datagram for a message.
func (w *Wire) Seal(m Message) []byte { return w.seal(envelope{Message: m}) }

// SealSeveral returns the datagram for messages by the addresses that they are about.
func (w *Wire) SealSeveral(several map[netip.Addr]Message) []byte {
	return w.seal(envelope{Several: several})
}

func (w *Wire) seal(e envelope) []byte {
	w.serial++
	e.Format, e.Run, e.Serial = wireFormat, w.run, w.serial
	body, _ := json.Marshal(e)
	return slices.Concat(w.sign(w.keys.Load().own, body), body)
}

// Open returns the message in a datagram, unless that is forged, repeated or overtaken.
func (w *Wire) Open(datagram []byte) (m Message, ok bool) {
	e, ok := w.open(datagram)
	return e.Message, ok
}

// OpenSeveral is Open for what SealSeveral has made. It returns nil for any other datagram.
func (w *Wire) OpenSeveral(datagram []byte) map[netip.Addr]Message {
	e, _ := w.open(datagram)
	return e.Several
}

func (w *Wire) open(datagram []byte) (e envelope, ok bool) {
	if len(datagram) < sha256.Size {
		return e, false
	}
	signature, body := datagram[:sha256.Size], datagram[sha256.Size:]
	keys := w.keys.Load()
	signed := hmac.Equal(signature, w.sign(keys.own, body)) || len(keys.other) > 0 && hmac.Equal(signature, w.sign(keys.other, body))
	if !signed || json.Unmarshal(body, &e) != nil || e.Format != wireFormat || e.Serial <= w.latest[e.Run] {
		return envelope{}, false
	}
	w.latest[e.Run] = e.Serial
	return e, true
}

func (w *Wire) sign(key, body []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(w.floating.AsSlice())
	mac.Write(body)
	return mac.Sum(nil)
}

package fleet

import (
	"bufio"
	"context"
	"errors"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorilla/websocket"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/clock"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type hijackable struct {
	http.ResponseWriter
	conn net.Conn
}

func (h hijackable) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return h.conn, bufio.NewReadWriter(bufio.NewReader(h.conn), bufio.NewWriter(h.conn)), nil
}

// dial returns the agent's end of a stream in memory, which f serves as that of an identity.
func dial(f *Fleet, identity *record.Identity) *protocol.Stream[protocol.Down, protocol.Up] {
	near, far := net.Pipe()
	go func() {
		conn := must(upgrader.Upgrade(hijackable{httptest.NewRecorder(), far}, must(http.ReadRequest(bufio.NewReader(far))), nil))
		s := &session{host: identity.Name, key: identity.Key, closed: make(chan struct{})}
		// The stream has no certificate to judge.
		s.judgeAt.Store(math.MaxInt64)
		f.open(s, conn, identity)
	}()
	dialer := websocket.Dialer{NetDialContext: func(context.Context, string, string) (net.Conn, error) { return near, nil }}
	conn, response, err := dialer.Dial("ws://manager", nil)
	if err != nil {
		panic(err)
	}
	defer response.Body.Close()
	return protocol.NewStream[protocol.Down, protocol.Up](conn, protocol.MaxDownBytes, protocol.MissedHeartbeats*f.Heartbeat)
}

func TestPingsCostNoWorkAndFiveHeartbeatsWithoutOneMakeAHostSilent(t *testing.T) {
	const heartbeat = 5 * time.Second
	for name, c := range map[string]struct {
		otherStreams int64
		knowsPaces   bool
		every        time.Duration
	}{
		"a small site":                   {0, true, heartbeat},
		"a large site":                   {manyStreams, true, 2 * heartbeat},
		"an older agent in a large site": {manyStreams, false, heartbeat},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				records := must(store.Open(t.Context(), memkv.New(), store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)}))
				defer records.Close()
				identity := &record.Identity{ObjectMeta: metav1.ObjectMeta{Name: "h1"}, Key: "key"}
				must(0, records.Update(t.Context(), func(tx *store.Tx) error {
					return errors.Join(record.Identities.Put(tx, identity), record.Hosts.Put(tx, &api.Host{ObjectMeta: identity.ObjectMeta}),
						record.Members.Put(tx, &api.Member{ObjectMeta: metav1.ObjectMeta{Name: "m1"}}))
				}))
				f := New(Config{Name: "m1", Store: records, Heartbeat: heartbeat, Clock: clock.NewGuard()})
				f.streams.Add(c.otherStreams)

				agent := dial(f, identity)
				var asked, wakeUps atomic.Int64
				go func() {
					for down, err := agent.Receive(); err == nil; down, err = agent.Receive() {
						if down.Pace != nil && c.knowsPaces {
							asked.Store(int64(down.Pace.Ping))
						}
					}
				}()
				agent.Send(protocol.Up{Hello: &protocol.Hello{Clock: time.Now()}})
				agent.Send(protocol.Up{Report: &protocol.Report{}})
				synctest.Wait()
				if every := max(heartbeat, time.Duration(asked.Load())); every != c.every {
					t.Fatalf("the agent is to ping every %s", every)
				}
				f.OnChange(func(string) { wakeUps.Add(1) })
				commits := records.Commits()
				for range 100 {
					time.Sleep(c.every)
					agent.Ping()
				}
				if got := f.Presence("h1").Liveness; got != Connected || wakeUps.Load() != 0 || records.Commits() != commits {
					t.Fatalf("100 pings left the host %v, after %d wake-ups and %d commits", got, wakeUps.Load(), records.Commits()-commits)
				}

				time.Sleep(5*heartbeat - time.Millisecond)
				before := f.Presence("h1").Liveness
				time.Sleep(2 * time.Millisecond)
				if after := f.Presence("h1").Liveness; before != Undecided || after != Silent {
					t.Errorf("five heartbeats after its last ping the host goes from %v to %v", before, after)
				}
			})
		})
	}
}

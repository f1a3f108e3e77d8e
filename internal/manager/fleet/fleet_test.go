package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// secondsUntilSilent has the agents of so many awaited hosts connect five seconds apart, and one more host's never.
func secondsUntilSilent(t *testing.T, arrivals int) (seconds int) {
	synctest.Test(t, func(*testing.T) {
		f := New(Config{Heartbeat: 5 * time.Second})
		f.await("dead")
		for n := range arrivals {
			f.await(fmt.Sprint("h", n))
		}
		for ; f.Presence("dead").Liveness != Silent; seconds++ {
			if seconds%5 == 0 && seconds/5 < arrivals {
				f.attach(&session{host: fmt.Sprint("h", seconds/5)})
			}
			time.Sleep(time.Second)
		}
	})
	return seconds
}

func TestAHostIsNotJudgedWhileOthersStillArrive(t *testing.T) {
	for arrivals, want := range map[int]int{0: 30, 3: 30, 6: 35, 13: 70, 1000: 150} {
		if got := secondsUntilSilent(t, arrivals); got != want {
			t.Errorf("with %d arrivals a host is silent after %d s, want %d", arrivals, got, want)
		}
	}
}

// If a scrape of the metrics started the grace periods, they would be long over when a manager died.
func TestAskingAboutAHostDoesNotStartItsGracePeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records, err := store.Open(t.Context(), memkv.New(), store.Options{Kinds: record.Kinds(), Key: make([]byte, 32)})
		if err != nil {
			t.Fatal(err)
		}
		defer records.Close()
		update := func(change func(*store.Tx) error) {
			t.Helper()
			if err := records.Update(t.Context(), change); err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
		}
		named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }
		addM2 := func(tx *store.Tx) error { return record.Members.Put(tx, &api.Member{ObjectMeta: named("m2")}) }
		update(func(tx *store.Tx) error {
			return errors.Join(addM2(tx),
				record.Members.Put(tx, &api.Member{ObjectMeta: named("m1"), Status: api.MemberStatus{Leader: true}}),
				record.Hosts.Put(tx, &api.Host{ObjectMeta: named("h1")}),
				record.Links.Put(tx, &record.Link{ObjectMeta: named("h1"), Manager: "m2"}))
		})
		f := New(Config{Name: "m1", Store: records, Heartbeat: 5 * time.Second})
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go f.Run(ctx)

		for range 2 {
			for range 6 {
				if got := f.Presence("h1").Liveness; got != Undecided || f.CountConnected() != 0 {
					t.Fatalf("m1 says %v of a host that m2 judges", got)
				}
				time.Sleep(10 * time.Second)
			}
			update(func(tx *store.Tx) error { record.Members.Delete(tx, "m2"); return nil })
			// Nor does the period wait for a question.
			time.Sleep(29 * time.Second)
			if got := f.Presence("h1").Liveness; got != Undecided {
				t.Fatalf("29 s after m2 died its host is %v", got)
			}
			time.Sleep(2 * time.Second)
			if got := f.Presence("h1").Liveness; got != Silent {
				t.Fatalf("31 s after m2 died its host is %v", got)
			}
			update(addM2)
		}
	})
}

func TestAPanicFailsOnePieceOfWork(t *testing.T) {
	var logged strings.Builder
	f := New(Config{Log: slog.New(slog.NewTextHandler(&logged, nil))})
	f.replans.Add(subject{host: "bad"})
	f.replans.Add(subject{host: "good"})
	f.replans.ShutDown()
	var done []string
	work(f, f.replans, func(whose subject) {
		if whose.host == "bad" {
			panic("no plan")
		}
		done = append(done, whose.host)
	})
	if len(done) != 1 || f.Panics() != 1 || !strings.Contains(logged.String(), "no plan") {
		t.Errorf("did %v, counted %d panics, and logged %q", done, f.Panics(), logged.String())
	}
}

func TestNoPaceLetsALiveHostFallSilent(t *testing.T) {
	for _, heartbeat := range []time.Duration{100 * time.Millisecond, 5 * time.Second, time.Minute} {
		for streams := int64(0); streams < 1e6; streams = streams*3/2 + 1 {
			pace := paceFor(streams, heartbeat)
			if pace.Ping+heartbeat > protocol.MissedHeartbeats*heartbeat || pace.Redial >= 2*heartbeat || (streams < manyStreams) != (pace == protocol.Pace{}) {
				t.Errorf("%d streams with a heartbeat of %s get %+v", streams, heartbeat, pace)
			}
		}
	}
}

func TestASealWaitsOnlyBehindOtherClustersAndKeysNever(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, began := &New(Config{}).seals, time.Now()
		q.add("first")
		for n := range 1000 {
			q.add(fmt.Sprint(n))
			q.add(fmt.Sprint(n))
		}
		q.hurry("999")
		sealed := map[string][]time.Duration{}
		time.AfterFunc(time.Minute, q.due.ShutDown)
		for uid, closed := q.due.Get(); !closed; uid, closed = q.due.Get() {
			if rest, ok := q.take(uid); ok {
				sealed[uid] = append(sealed[uid], time.Since(began))
				rest()
			}
			q.due.Done(uid)
		}
		for uid, want := range map[string]time.Duration{"first": 0, "0": sealSpacing, "998": longestSealWait, "999": 0} {
			if got := sealed[uid]; len(got) != 1 || got[0] != want || len(sealed) != 1001 {
				t.Errorf("of %d clusters, %s was sealed after %v, want once after %s", len(sealed), uid, got, want)
			}
		}
	})
}

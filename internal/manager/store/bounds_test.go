package store_test

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/store"
)

func randomText(bytes int) string {
	raw := make([]byte, bytes)
	_, _ = rand.Read(raw)
	return base64.StdEncoding.EncodeToString(raw)
}

func TestHistoryAndLogAreBoundedInBytes(t *testing.T) {
	backend := memkv.New()
	writer, away := open(t, backend), backend.Client()
	follower := open(t, away)
	away.Cut()
	const writes, size = 400, 120 << 10
	text := randomText(size)
	for i := range writes {
		succeed(t, put(writer, notes, note{ObjectMeta: named("large"), Text: text, Count: i}))
	}
	now, kept := writer.Snapshot(), uint64(0)
	for ; ; kept++ {
		if _, err := now.Since(now.Revision() - kept - 1); errors.Is(err, store.ErrTooOld) {
			break
		}
	}
	if bytes := int(kept) * len(text); bytes > 16<<20 || bytes < 4<<20 {
		t.Errorf("the history has %d versions, of %d MiB", kept, bytes>>20)
	}
	entries, err := backend.List(t.Context(), kv.Expendable)
	succeed(t, err)
	logged := 0
	for _, entry := range entries {
		logged += len(entry.Value)
	}
	if logged > 17<<20 || logged < 8<<20 {
		t.Errorf("the log has %d MiB, after writes of %d", logged>>20, writes*size>>20)
	}
	away.Heal()
	if caughtUp, err := follower.Sync(t.Context()); err != nil || notes.Get(caughtUp, "large").Count != writes-1 {
		t.Errorf("a manager that missed what was trimmed has not caught up: %v", err)
	}
}

func TestUsageIsTheSameHoweverTheRecordsCame(t *testing.T) {
	// A note counts for the account in its Owns, and includes the one in its Text.
	charged := store.NewTable[note](store.Kind{Name: "charged", Charge: func(object store.Object) store.Charge {
		n := object.(*note)
		return store.Charge{Account: n.Owns, Includes: strings.TrimSpace(n.Text), Objects: 1, FileBytes: int64(n.Count)}
	}})
	backend := memkv.New()
	start := func() *store.Store {
		s, err := store.Open(t.Context(), backend.Client(), store.Options{Kinds: []*store.Kind{charged.Kind}, Key: options.Key})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(s.Close)
		return s
	}
	writer, follower := start(), start()
	for _, step := range []struct {
		note    note
		deleted bool
		counted string
	}{
		{note: note{ObjectMeta: named("a"), Owns: "part", Count: 5}},
		{note: note{ObjectMeta: named("b"), Owns: "shop", Text: "part"}, counted: "a b"},
		{note: note{ObjectMeta: named("c"), Owns: "part", Count: 7}, counted: "a b c"},
		{note: note{ObjectMeta: named("a"), Owns: "part", Count: 500}, counted: "a b c"},
		{note: note{ObjectMeta: named("b"), Owns: "shop", Text: "part   "}, counted: "a b c"},
		{note: note{ObjectMeta: named("c")}, deleted: true, counted: "a b"},
		{note: note{ObjectMeta: named("b")}, deleted: true},
	} {
		succeed(t, writer.Update(t.Context(), func(tx *store.Tx) error {
			if step.deleted {
				charged.Delete(tx, step.note.Name)
				return nil
			}
			return charged.Put(tx, &step.note)
		}))
		var want store.Usage
		for name := range strings.FieldsSeq(step.counted) {
			n := charged.Get(writer.Snapshot(), name)
			want = store.Usage{Objects: want.Objects + 1, Bytes: want.Bytes + int64(store.SizeOf(n)), FileBytes: want.FileBytes + int64(n.Count)}
		}
		for who, s := range map[string]*store.Store{"writer": writer, "follower": follower, "newcomer": start()} {
			view, err := s.Sync(t.Context())
			succeed(t, err)
			if got := view.Usage("shop"); got != want || view.Room().Stored != writer.Snapshot().Room().Stored {
				t.Errorf("after %s the %s counts %+v and %d stored, want %+v", fmt.Sprint(step.note.Name, step.deleted), who, got, view.Room().Stored, want)
			}
		}
	}
}

func TestOnlyABurstKeepsALargeHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, text := open(t, memkv.New()), strings.Repeat("x", 1<<20)
		const records = 20
		for i := range 2 * records {
			succeed(t, put(s, notes, note{ObjectMeta: named(fmt.Sprint(i % records)), Text: text, Count: i}))
		}
		end := s.Snapshot().Revision()
		if _, err := s.Snapshot().Since(end - records); err != nil {
			t.Errorf("during the burst: %v", err)
		}
		time.Sleep(time.Minute)
		if _, err := s.Snapshot().Since(end - records); !errors.Is(err, store.ErrTooOld) {
			t.Errorf("after the burst, all of it gives %v", err)
		}
		if changes, err := s.Snapshot().Since(end - 5); err != nil || len(changes) != 5 || changes[4].Revision != end {
			t.Errorf("after the burst, its end gives %d changes and %v", len(changes), err)
		}
	})
}

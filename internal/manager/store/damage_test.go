package store_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/store"
)

// tamper sets a key behind the store's back, or with nil deletes it.
func tamper(t *testing.T, backend kv.Backend, key string, value []byte) {
	guard := "tampered/" + rand.Text()
	_, err := backend.Commit(t.Context(), kv.Txn{Guard: guard, Ops: []kv.Op{{Key: guard, Value: []byte{1}}, {Key: key, Value: value, Delete: value == nil}}})
	succeed(t, errors.Join(err, backend.DeletePrefix(t.Context(), guard)))
}

func valueOf(t *testing.T, backend kv.Backend, key string) []byte {
	entry, err := backend.Get(t.Context(), key)
	succeed(t, err)
	return bytes.Clone(entry.Value)
}

func wantDamage(t *testing.T, backend kv.Backend, after, words string) {
	t.Helper()
	s, err := store.Open(t.Context(), backend, options)
	if err == nil {
		s.Close()
	}
	_, exported := store.Export(t.Context(), backend)
	if !errors.Is(err, kv.ErrDamaged) || !strings.Contains(err.Error(), words) || !errors.Is(exported, kv.ErrDamaged) {
		t.Fatalf("after %s, opening gave %v and exporting %v", after, err, exported)
	}
}

func TestAnyAlteredBitOrMissingRecordIsNoticed(t *testing.T) {
	backend := memkv.New()
	s := open(t, backend)
	succeed(t, put(s, notes, note{ObjectMeta: named("plain"), Count: 1}))
	outdated := valueOf(t, backend, "state/records/notes/plain")
	succeed(t, put(s, notes, note{ObjectMeta: named("plain"), Count: 2}))
	succeed(t, put(s, notes, note{ObjectMeta: named("long"), Text: strings.Repeat("long ", 5000)}))
	succeed(t, put(s, diaries, note{ObjectMeta: named("sealed")}))
	s.Close()

	entries, err := backend.List(t.Context(), "state/")
	succeed(t, err)
	for _, entry := range entries {
		for bit := range 8 * len(entry.Value) {
			altered := bytes.Clone(entry.Value)
			altered[bit/8] ^= 1 << (bit % 8)
			// The names in the head's JSON mean the same in either case, and one of them only repeats a default.
			if entry.Key == "state/head" && (bytes.EqualFold(altered, entry.Value) || bit/8 < len(`{"format`)) {
				continue
			}
			tamper(t, backend, entry.Key, altered)
			wantDamage(t, backend, fmt.Sprintf("a flip of bit %d of %s", bit, entry.Key), "")
		}
		tamper(t, backend, entry.Key, entry.Value[:len(entry.Value)-1])
		wantDamage(t, backend, "cutting "+entry.Key, strings.TrimPrefix(entry.Key, "state/records/"))
		tamper(t, backend, entry.Key, nil)
		wantDamage(t, backend, "losing "+entry.Key, "records")
		tamper(t, backend, entry.Key, entry.Value)
		open(t, backend).Close()
	}
	tamper(t, backend, "state/records/notes/plain", outdated)
	wantDamage(t, backend, "a lost write", "written last")
}

func TestAFollowerDoesNotTakeADamagedLogsWord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := memkv.New()
		link, told := backend.Client(), make(chan error, 100)
		writer := open(t, backend)
		follower := openWith(t, link, store.Options{Kinds: options.Kinds, Key: options.Key, OnDamage: func(err error) { told <- err }})
		writeAndAlter := func(text string, keys ...string) {
			link.Cut()
			succeed(t, put(writer, notes, note{ObjectMeta: named("a"), Text: text}))
			for _, key := range keys {
				tamper(t, backend, key, bytes.Replace(valueOf(t, backend, key), []byte(text), []byte("false"), 1))
			}
			link.Heal()
			time.Sleep(time.Minute)
		}
		writeAndAlter("first", "log/0001")
		if got := notes.Get(follower.Snapshot(), "a"); got == nil || got.Text != "first" || len(told) > 0 {
			t.Errorf("with the record whole, the follower has %+v", got)
		}
		writeAndAlter("later", "log/0002", "state/records/notes/a")
		if got := notes.Get(follower.Snapshot(), "a"); got.Text != "first" || len(told) == 0 {
			t.Errorf("with both altered, the follower has %+v and has told of %d faults", got, len(told))
		}
	})
}

func TestARunningStoreMendsRecordsFromMemory(t *testing.T) {
	backend := memkv.New()
	s := open(t, backend)
	for _, name := range []string{"altered", "lost", "whole"} {
		succeed(t, put(s, diaries, note{ObjectMeta: named(name), Text: name}))
	}
	if mended, err := s.Mend(t.Context()); len(mended) > 0 || err != nil {
		t.Errorf("a whole store gave %v, %v", mended, err)
	}
	tamper(t, backend, "state/records/diaries/altered", valueOf(t, backend, "state/records/diaries/whole"))
	tamper(t, backend, "state/records/diaries/lost", nil)
	if mended, err := s.Mend(t.Context()); !slices.Equal(mended, []string{"diaries/altered", "diaries/lost"}) || err != nil {
		t.Errorf("got %v, %v", mended, err)
	}
	if view := open(t, backend).Snapshot(); diaries.Get(view, "altered").Text != "altered" || diaries.Get(view, "lost").Text != "lost" {
		t.Error("the records are not what they were")
	}
}

package store_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/store"
)

func TestSealedRecordsNeedTheKey(t *testing.T) {
	backend := memkv.New()
	s := open(t, backend)
	succeed(t, put(s, notes, note{ObjectMeta: named("a"), Text: "in the open"}))
	succeed(t, put(s, diaries, note{ObjectMeta: named("a"), Text: "under seal"}))
	entries, err := backend.List(t.Context(), "")
	succeed(t, err)
	var stored []byte
	for _, entry := range entries {
		stored = append(stored, entry.Value...)
	}
	if !bytes.Contains(stored, []byte("in the open")) || bytes.Contains(stored, []byte("under seal")) {
		t.Errorf("the backend holds %q", stored)
	}
	if _, err := store.Open(t.Context(), backend, store.Options{Kinds: options.Kinds, Key: make([]byte, store.KeySize)}); !errors.Is(err, store.ErrWrongKey) {
		t.Errorf("another key gave %v", err)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	backend := memkv.New()
	_, err := backend.Commit(t.Context(), kv.Txn{Guard: "state/head", Ops: []kv.Op{{Key: "state/head", Value: []byte(`{"format":3}`)}}})
	succeed(t, err)
	if _, err := store.Open(t.Context(), backend, options); err == nil || !strings.Contains(err.Error(), "newer Muster") {
		t.Errorf("got %v", err)
	}
}

// The fixture is a backend as format 1 wrote it. Never write it again: sites that began with that format must keep opening.
func TestFormat1StillOpens(t *testing.T) {
	fixture, err := os.ReadFile("testdata/format1.json")
	succeed(t, err)
	var ops []kv.Op
	succeed(t, json.Unmarshal(fixture, &ops))
	backend := memkv.New()
	follower := open(t, backend)
	_, err = backend.Commit(t.Context(), kv.Txn{Guard: "state/head", Ops: ops})
	succeed(t, err)

	for reading, s := range map[string]*store.Store{"the log": follower, "the records": open(t, backend)} {
		now, err := s.Sync(t.Context())
		if err != nil {
			t.Fatalf("reading %s: %v", reading, err)
		}
		plain, long, sealed := notes.Get(now, "team/plain"), notes.Get(now, "long"), diaries.Get(now, "sealed")
		if plain.Owns != "x" || plain.ResourceVersion != "2" || long.Text != strings.Repeat("long ", 5000) || sealed.Text != "under seal" ||
			notes.Get(now, "deleted") != nil || now.Revision() != 6 {
			t.Errorf("reading %s gave %+v, %+v and %d bytes at revision %d", reading, plain, sealed, len(long.Text), now.Revision())
		}
	}
}

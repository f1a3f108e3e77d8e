package store_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/store"
)

func openWith(t testing.TB, backend kv.Backend, options store.Options) *store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), backend, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

var (
	novelties = store.NewTable[note](store.Kind{Name: "novelties", Since: 2})
	atFormat1 = store.Options{Kinds: []*store.Kind{notes.Kind, diaries.Kind, novelties.Kind}, Key: options.Key, FirstFormat: 1}
)

func raise(tx *store.Tx) error { return tx.RaiseFormat(2) }

// checksummed counts the stored records that have the flag for a checksum.
func checksummed(t *testing.T, backend kv.Backend) (with, all int) {
	entries, err := backend.List(t.Context(), "state/records/")
	succeed(t, err)
	for _, entry := range entries {
		with += int(entry.Value[8] >> 2 & 1)
	}
	return with, len(entries)
}

func TestFormat1IsWrittenAsItAlwaysWas(t *testing.T) {
	backend := memkv.New()
	s := openWith(t, backend, atFormat1)
	succeed(t, put(s, notes, note{ObjectMeta: named("a")}))
	if err := put(s, novelties, note{ObjectMeta: named("a")}); err == nil || !strings.Contains(err.Error(), "needs format 2") {
		t.Errorf("a kind of format 2 gave %v", err)
	}
	entries, err := backend.List(t.Context(), "state/")
	succeed(t, err)
	if len(entries) != 2 || string(entries[0].Value) != `{"format":1,"commit":1,"revision":2}` ||
		string(entries[1].Value) != "\x00\x00\x00\x00\x00\x00\x00\x02\x00"+`{"metadata":{"name":"a"}}` {
		t.Errorf("the backend holds %+v", entries)
	}

	image, err := store.Export(t.Context(), backend)
	succeed(t, err)
	image, err = image.Amend(atFormat1, increment)
	succeed(t, err)
	restored := memkv.New()
	succeed(t, store.Import(t.Context(), restored, image))
	if with, all := checksummed(t, restored); open(t, restored).Snapshot().Format() != 1 || with != 0 || all != 2 {
		t.Errorf("a restore left format 1: %d of %d records have a checksum", with, all)
	}
}

func TestTheMigrationTakesAnyNumberOfRecordsAndMayBeCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := memkv.New()
		s := openWith(t, backend.Client(), atFormat1)
		texts := map[string]string{}
		for i := range 500 {
			// A dozen of these, which do not compress, are too much for one transaction.
			name, text := fmt.Sprint(i), "short"
			if i%10 == 0 {
				text = noise(40 << 10)
			}
			texts[name] = text
			succeed(t, put(s, []store.Table[*note]{notes, diaries}[i%2], note{ObjectMeta: named(name), Text: text}))
		}
		if count, err := s.Migrate(t.Context()); count != 0 || err != nil {
			t.Fatalf("%d records were migrated before the format was raised, and %v", count, err)
		}
		succeed(t, s.Update(t.Context(), raise))

		failing, commits := backend.Client(), 0
		failing.SetFaults(func() memkv.Fault {
			if commits++; commits > 3 {
				return memkv.LoseRequest
			}
			return memkv.None
		})
		_, err := openWith(t, failing, atFormat1).Migrate(t.Context())
		if with, all := checksummed(t, backend); err == nil || with == 0 || with == all {
			t.Fatalf("the first attempt reached %d of %d records, and gave %v", with, all, err)
		}
		_, err = openWith(t, backend.Client(), atFormat1).Migrate(t.Context())
		if with, all := checksummed(t, backend); err != nil || with != all {
			t.Fatalf("the second attempt reached %d of %d records, and gave %v", with, all, err)
		}
		view := open(t, backend).Snapshot()
		for name, text := range texts {
			if got := cmp.Or(notes.Get(view, name), diaries.Get(view, name)); got == nil || got.Text != text {
				t.Errorf("record %s has changed", name)
			}
		}
	})
}

func noise(length int) string {
	var text strings.Builder
	for text.Len() < length {
		text.WriteString(rand.Text())
	}
	return text.String()
}

func TestFollowersSeeEveryRecordAgainWhenTheFormatRises(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := memkv.New()
		s := openWith(t, backend, atFormat1)
		succeed(t, put(s, notes, note{ObjectMeta: named("a")}))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var seen []string
		go openWith(t, backend.Client(), atFormat1).Follow(ctx, func(view *store.Snapshot, change store.Change) {
			seen = append(seen, fmt.Sprintf("%s at %d", change.Key, view.Format()))
		})
		synctest.Wait()
		succeed(t, s.Update(t.Context(), raise))
		synctest.Wait()
		if got := strings.Join(seen, ", "); got != "a at 1, a at 2" {
			t.Errorf("the follower saw %s", got)
		}
		succeed(t, put(s, novelties, note{ObjectMeta: named("b")}))
	})
}

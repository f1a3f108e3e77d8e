package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/muster/muster/internal/manager/kv"
)

// Migrate rewrites the records that an earlier format left, and returns how many there were. It may be cut off at any point,
// and run on several managers at once.
func (s *Store) Migrate(ctx context.Context) (int, error) {
	view := s.Snapshot()
	if view.format < checksumsSince {
		return 0, nil
	}
	isOld := func(i *item) bool { return !i.guarded }
	old := slices.DeleteFunc(view.items(), func(i *item) bool { return i.guarded })
	return len(old), s.rewrite(ctx, old, isOld)
}

// Mend reads every record from the backend, writes those that are altered or missing there again from memory, and returns their paths.
// Its error is a kv.ErrDamaged if the store would still not load.
func (s *Store) Mend(ctx context.Context) ([]string, error) {
	if _, err := Export(ctx, s.backend); !errors.Is(err, kv.ErrDamaged) {
		return nil, err
	}
	// A record that memory has in one form before the listing and after it had that form in between.
	before := s.Snapshot()
	listing, cancel := context.WithTimeout(ctx, bulkTimeout)
	defer cancel()
	entries, err := s.backend.List(listing, recordPrefix)
	if err != nil {
		return nil, fmt.Errorf("reading the store: %w", err)
	}
	after, err := s.Sync(ctx)
	if err != nil {
		return nil, err
	}
	intact := make(map[string]uint32, len(entries))
	for _, entry := range entries {
		path := strings.TrimPrefix(entry.Key, recordPrefix)
		if sum, err := verify(path, entry.Value); err == nil {
			intact[path] = sum
		}
	}
	var damaged []*item
	var paths []string
	for _, i := range before.items() {
		path := pathOf(i.kind, i.key)
		if sum, found := intact[path]; (!found || sum != i.checksum) && after.find(i.kind, i.key) == i {
			damaged, paths = append(damaged, i), append(paths, path)
		}
	}
	if err := s.rewrite(ctx, damaged, func(*item) bool { return true }); err != nil {
		return nil, err
	}
	_, err = Export(ctx, s.backend)
	return paths, err
}

// rewrite stores records again as they stand, if they are still due, in transactions that leave others room in a commit.
func (s *Store) rewrite(ctx context.Context, items []*item, due func(*item) bool) error {
	for some := range slices.Chunk(items, s.backend.Limits().Ops/2) {
		if err := s.rewriteSome(ctx, some, due); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) rewriteSome(ctx context.Context, items []*item, due func(*item) bool) error {
	err := s.Update(ctx, func(tx *Tx) error {
		for _, wanted := range items {
			if now := tx.find(wanted.kind, wanted.key); now != nil && due(now) {
				if err := tx.rewrite(now); err != nil {
					return err
				}
			}
		}
		return nil
	})
	switch half := len(items) / 2; {
	case !errors.Is(err, ErrTooLarge):
		return err
	case half > 0:
		return errors.Join(s.rewriteSome(ctx, items[:half], due), s.rewriteSome(ctx, items[half:], due))
	}
	// It fitted only without a checksum of its own. The head's tally covers it.
	return nil
}

func (tx *Tx) rewrite(old *item) (err error) {
	plain := old.stored
	if plain == nil {
		if plain, err = encodeShared(old.object); err != nil {
			return err
		}
	}
	next, err := decode(old.kind, old.key, plain)
	if err != nil {
		return err
	}
	return tx.replace(old, next, plain)
}

// encodeShared returns the JSON that Put would store for a record that others may be reading.
func encodeShared(object Object) ([]byte, error) {
	own := reflect.New(reflect.TypeOf(object).Elem())
	own.Elem().Set(reflect.ValueOf(object).Elem())
	own.Interface().(Object).SetResourceVersion("")
	return json.Marshal(own.Interface())
}

package storage

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"

	"github.com/muster/muster/internal/manager/store"
)

// GetList implements storage.Interface. Every page of a list shows the revision of the first.
func (s *Storage) GetList(ctx context.Context, key string, options storage.ListOptions, list runtime.Object) error {
	name, err := s.recordKey(key, options.Recursive)
	if err != nil {
		return err
	}
	exact, from, err := storage.ValidateListOptions(name, s.Versioner(), options)
	if err != nil {
		return err
	}
	snapshot, err := s.syncTo(ctx, options.ResourceVersion)
	if err != nil {
		return err
	}
	revision := snapshot.Revision()
	if exact > 0 {
		revision = uint64(exact)
	}
	audience := s.audience(ctx)
	records, err := rewind(snapshot, revision, audience)
	if err != nil {
		return err
	}

	var items []runtime.Object
	var remaining int64
	charge := s.newCharge(ctx, snapshot)
	for record := range s.scope(records, name, from, options.Recursive) {
		if err := charge.pass(); err != nil {
			return err
		}
		if record = audience.show(snapshot, record); record == nil {
			continue
		}
		if limit := options.Predicate.Limit; limit > 0 && int64(len(items)) == limit {
			remaining++
			continue
		}
		matches, err := options.Predicate.Matches(record.(runtime.Object))
		if err != nil {
			return err
		}
		if matches {
			charge.take(record)
			items = append(items, lend(record))
		}
	}
	if err := charge.settle(); err != nil {
		return err
	}
	if err := meta.SetList(list, items); err != nil {
		return err
	}
	if remaining == 0 {
		return s.Versioner().UpdateList(list, revision, "", nil)
	}
	last := store.KeyOf(items[len(items)-1].(store.Object))
	token, count, err := storage.PrepareContinueToken("/"+last, "/"+name, int64(revision), int64(len(items))+remaining, true, options)
	if err != nil {
		return err
	}
	return s.Versioner().UpdateList(list, revision, token, count)
}

// scope yields the records under name, or the one of that name.
func (s *Storage) scope(records Reader, name, from string, recursive bool) iter.Seq[store.Object] {
	records = s.reader(records)
	if recursive {
		return records.Scan(s.Kind, name, from)
	}
	return func(yield func(store.Object) bool) {
		if record := records.Get(s.Kind, name); record != nil {
			yield(record)
		}
	}
}

func expired(revision uint64) *apierrors.StatusError {
	return apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d is no longer in this manager's history; list again", revision))
}

// rewind returns the records as they were at a revision.
func rewind(snapshot *store.Snapshot, revision uint64, audience viewer) (Reader, error) {
	if revision > snapshot.Revision() {
		return nil, storage.NewTooLargeResourceVersionError(revision, snapshot.Revision(), 0)
	}
	changes, err := audience.since(snapshot, revision)
	if err != nil {
		return nil, expired(revision)
	}
	if len(changes) == 0 {
		return snapshot, nil
	}
	undone := map[recordID]store.Object{}
	for _, change := range slices.Backward(changes) {
		undone[recordID{change.Kind, change.Key}] = change.Before
	}
	return past{now: snapshot, undone: undone}, nil
}

type recordID struct {
	kind *store.Kind
	key  string
}

// past is a snapshot with its latest changes undone.
type past struct {
	now Reader
	// undone has what each changed record was; nil for one that did not exist.
	undone map[recordID]store.Object
}

func (p past) Get(kind *store.Kind, key string) store.Object {
	if was, changed := p.undone[recordID{kind, key}]; changed {
		return was
	}
	return p.now.Get(kind, key)
}

func (p past) Scan(kind *store.Kind, prefix, from string) iter.Seq[store.Object] {
	var restored []string
	for id, was := range p.undone {
		if id.kind == kind && was != nil && strings.HasPrefix(id.key, prefix) && id.key >= from {
			restored = append(restored, id.key)
		}
	}
	slices.Sort(restored)
	return func(yield func(store.Object) bool) {
		restored := restored
		for record := range p.now.Scan(kind, prefix, from) {
			key := store.KeyOf(record)
			for ; len(restored) > 0 && restored[0] < key; restored = restored[1:] {
				if !yield(p.Get(kind, restored[0])) {
					return
				}
			}
			if _, changed := p.undone[recordID{kind, key}]; !changed && !yield(record) {
				return
			}
		}
		for _, key := range restored {
			if !yield(p.Get(kind, key)) {
				return
			}
		}
	}
}

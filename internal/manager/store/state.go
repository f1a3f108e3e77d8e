package store

import (
	"iter"
	"strings"

	"github.com/google/btree"

	"github.com/muster/muster/internal/manager/kv"
)

// View is the records at one instant: a Snapshot, or a Tx with its own writes.
type View interface {
	// Get returns a record, or nil.
	Get(kind *Kind, key string) Object
	// Scan yields, in key order, the records whose keys start with prefix and are not before from.
	Scan(kind *Kind, prefix, from string) iter.Seq[Object]
	// Owners yields, in order, the claims that overlap wanted.
	Owners(wanted Span) iter.Seq[Owner]
	// Runs is Owners for the claims that have Before and After, with those that touch merged into one.
	// It lets a search for free room pass any number of claims in one step.
	Runs(wanted Span) iter.Seq[Span]
	// Revision is that of the last change.
	Revision() uint64
	// Format is the store's. Every manager that can read or write it understands that format.
	Format() int
	// Size is SizeOf for a stored record, at no cost; 0 if there is none.
	Size(kind *Kind, key string) int
	// Usage sums the charges of an account's records.
	Usage(account string) Usage
	// Room says what the store can still take.
	Room() Room
}

type item struct {
	kind   *Kind
	key    string
	object Object
	// digest is of the record as this build encodes it. It tells a write that changes nothing.
	digest [16]byte
	// stored is the record's JSON if that has fields which object lacks.
	stored []byte
	// checksum is that of the stored value. guarded is set if the value holds it too.
	checksum uint32
	guarded  bool
	// size is what the record takes in memory, and packed the length of its stored value.
	size, packed int
}

// state is copy-on-write: a fork costs nothing, and forks do not see each other's writes.
// Only the committing goroutine forks, since forking is not safe beside another fork.
type state struct {
	revision uint64
	format   int
	tally    tally
	items    *btree.BTreeG[*item]
	owners   *btree.BTreeG[*Owner]
	runs     runs
	accounts accounts
	// bytes and packed sum the items' sizes.
	bytes, packed int64
	// backend is asked only for its limits. It is nil for an Image.
	backend kv.Backend
}

func newState() state {
	const degree = 16
	return state{
		items: btree.NewG(degree, func(a, b *item) bool {
			if a.kind != b.kind {
				return a.kind.Name < b.kind.Name
			}
			return a.key < b.key
		}),
		owners:   btree.NewG(degree, ownerLess),
		runs:     runs{btree.NewG(degree, runLess)},
		accounts: accounts{btree.NewG(degree, accountLess)},
	}
}

func (s *state) fork() state {
	forked := *s
	forked.items, forked.owners, forked.runs, forked.accounts = s.items.Clone(), s.owners.Clone(), runs{s.runs.Clone()}, accounts{s.accounts.Clone()}
	return forked
}

func (s *state) Revision() uint64 { return s.revision }

func (s *state) Get(kind *Kind, key string) Object {
	if found := s.find(kind, key); found != nil {
		return found.object
	}
	return nil
}

func (s *state) find(kind *Kind, key string) *item {
	found, _ := s.items.Get(&item{kind: kind, key: key})
	return found
}

func (s *state) Scan(kind *Kind, prefix, from string) iter.Seq[Object] {
	return func(yield func(Object) bool) {
		s.items.AscendGreaterOrEqual(&item{kind: kind, key: max(prefix, from)}, func(next *item) bool {
			return next.kind == kind && strings.HasPrefix(next.key, prefix) && yield(next.object)
		})
	}
}

// apply makes the next revision. An item without an object is a deletion.
func (s *state) apply(next *item) Change {
	s.revision++
	change := Change{Revision: s.revision, Kind: next.kind, Key: next.key, After: next.object, AfterSize: next.size}
	if old := s.set(next); old != nil {
		change.Before, change.BeforeSize = old.object, old.size
	}
	return change
}

func (s *state) set(next *item) (old *item) {
	if next.object == nil {
		old, _ = s.items.Delete(next)
	} else {
		old, _ = s.items.ReplaceOrInsert(next)
		s.tally.add(next.checksum)
	}
	if old != nil {
		s.count(old, -1)
		s.tally.remove(old.checksum)
		for _, owner := range old.owners() {
			s.owners.Delete(owner)
			s.runs.remove(owner.Span)
		}
	}
	if next.object != nil {
		s.count(next, 1)
	}
	for _, owner := range next.owners() {
		s.owners.ReplaceOrInsert(owner)
		s.runs.add(owner.Span)
	}
	return old
}

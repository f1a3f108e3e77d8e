package store

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/internal/manager/kv"
)

// View is the records at one instant: a Snapshot, or a Tx with its own writes.
type View interface {
	// Get returns a record, or nil.
	Get(kind *Kind, key string) Object
	// Scan yields, in key order, the records whose keys start with prefix and are not before from.
	Scan(kind *Kind, prefix, from string) iter.Seq[Object]
	// Lookup yields an index's entries from first to last inclusive, ordered by Indexed and then by Key.
	Lookup(index *Index, first, last string) iter.Seq[Entry]
	// Owners yields, in order, the spans that overlap wanted.
	Owners(wanted Span) iter.Seq[Owner]
	// Runs is Owners for the spans that have Before and After, with those that touch merged into one.
	// It lets a search for free room pass any number of spans in one step.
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
	digest digest
	// stored is the record's JSON if that has fields which object lacks.
	stored []byte
	// checksum is that of the stored value. guarded is set if the value holds it too.
	checksum uint32
	guarded  bool
	// size is what the record takes in memory, and packed the length of its stored value.
	size, packed int
}

// keyed is an item with its key, so that a search need not follow the pointer.
type keyed struct {
	key  string
	item *item
}

func keyedLess(a, b keyed) bool { return a.key < b.key }

// state is copy-on-write: a fork costs nothing, and forks do not see each other's writes.
type state struct {
	revision uint64
	format   int
	tally    tally
	// writer is nil until the first write after a fork. Until then the two maps are shared as well.
	writer   *writer
	records  map[*Kind]tree[keyed]
	indexes  map[*Index]tree[Entry]
	owners   spanTree
	runs     spanTree
	accounts tree[account]
	// bytes and packed sum the items' sizes.
	bytes, packed int64
	// backend is asked only for its limits. It is nil for an Image.
	backend kv.Backend
}

func newState() state {
	return state{
		records: map[*Kind]tree[keyed]{}, indexes: map[*Index]tree[Entry]{},
		owners: spanTree{newTree(placedLess)}, runs: spanTree{newTree(placedLess)}, accounts: newTree(accountLess),
	}
}

// freeze makes later writes copy what they change. Any number of goroutines may fork a state that is frozen.
func (s *state) freeze() {
	if s.writer != nil {
		s.writer = nil
	}
}

func (s *state) fork() state {
	s.freeze()
	return *s
}

func (s *state) Revision() uint64 { return s.revision }

func (s *state) Get(kind *Kind, key string) Object {
	if found := s.find(kind, key); found != nil {
		return found.object
	}
	return nil
}

func (s *state) find(kind *Kind, key string) *item {
	records, has := s.records[kind]
	if !has {
		return nil
	}
	found, _ := records.Get(keyed{key: key})
	return found.item
}

func (s *state) Scan(kind *Kind, prefix, from string) iter.Seq[Object] {
	return func(yield func(Object) bool) {
		if records, found := s.records[kind]; found {
			records.AscendGreaterOrEqual(keyed{key: max(prefix, from)}, func(next keyed) bool {
				return strings.HasPrefix(next.key, prefix) && yield(next.item.object)
			})
		}
	}
}

// items returns every record, by kind and then by key.
func (s *state) items() (all []*item) {
	for _, kind := range slices.SortedFunc(maps.Keys(s.records), func(a, b *Kind) int { return strings.Compare(a.Name, b.Name) }) {
		s.records[kind].Ascend(func(next keyed) bool {
			all = append(all, next.item)
			return true
		})
	}
	return all
}

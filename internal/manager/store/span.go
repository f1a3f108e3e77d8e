package store

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
)

// Span is a stretch of an ordered space, First to Last inclusive, that at most one record may own.
type Span struct {
	Space       string
	First, Last string
	// What names the stretch for people.
	What string
	// Before and After, if set, are the points next to First and Last. Spans that touch then form runs; see View.Runs.
	Before, After string
}

// Owner is a Span and the record that holds it.
type Owner struct {
	Span
	Kind *Kind
	Key  string
}

// TakenError refuses a write that would give something a second owner.
type TakenError struct {
	Wanted Span
	Owner  Owner
}

func (e *TakenError) Error() string {
	return fmt.Sprintf("%s is taken: %s/%s holds %s", e.Wanted.What, e.Owner.Kind.Name, e.Owner.Key, e.Owner.What)
}

// placed is an Owner with its sort key, so that a search need not follow the pointer.
type placed struct {
	space, last string
	owner       *Owner
}

func place(owner *Owner) placed { return placed{owner.Space, owner.Last, owner} }

// placedLess orders by Last. Spans do not overlap, so that is also the order of First, and the spans that overlap a stretch
// follow each other. The key keeps both owners in sight if a damaged store has two.
func placedLess(a, b placed) bool {
	if a.space != b.space {
		return a.space < b.space
	}
	if order := strings.Compare(a.last, b.last); order != 0 {
		return order < 0
	}
	return b.owner != nil && (a.owner == nil || a.owner.Key < b.owner.Key)
}

type spanTree struct{ tree[placed] }

func (t spanTree) overlapping(wanted Span, yield func(*Owner) bool) {
	t.AscendGreaterOrEqual(placed{space: wanted.Space, last: wanted.First}, func(next placed) bool {
		return next.space == wanted.Space && next.owner.First <= wanted.Last && yield(next.owner)
	})
}

func (s *state) Owners(wanted Span) iter.Seq[Owner] {
	return func(yield func(Owner) bool) {
		s.owners.overlapping(wanted, func(owner *Owner) bool { return yield(*owner) })
	}
}

func compareSpans(a, b Span) int {
	return cmp.Or(strings.Compare(a.Space, b.Space), strings.Compare(a.First, b.First))
}

func (k *Kind) spansOf(object Object) []Span {
	if k.Spans == nil || object == nil {
		return nil
	}
	return k.Spans(object)
}

func (e *edit) planSpans() {
	kind, key := e.next.kind, e.next.key
	was, is := kind.spansOf(e.before()), kind.spansOf(e.next.object)
	if slices.Equal(was, is) {
		return
	}
	is = sorted(is, compareSpans)
	for n := 1; n < len(is) && e.clash == nil; n++ {
		if is[n-1].Space == is[n].Space && is[n-1].Last >= is[n].First {
			e.clash = &TakenError{Wanted: is[n], Owner: Owner{is[n-1], kind, key}}
		}
	}
	e.freed, is = differences(sorted(was, compareSpans), is, compareSpans)
	for _, span := range is {
		e.taken = append(e.taken, &Owner{span, kind, key})
	}
}

// checkSpans refuses an edit whose spans overlap another record's or each other.
func (e *edit) checkSpans(view View) error {
	if e.clash != nil {
		return e.clash
	}
	for _, wanted := range e.taken {
		for owner := range view.Owners(wanted.Span) {
			if owner.Kind != wanted.Kind || owner.Key != wanted.Key {
				return &TakenError{Wanted: wanted.Span, Owner: owner}
			}
		}
	}
	return nil
}

func (s *state) moveSpans(e *edit) {
	if len(e.freed)+len(e.taken) == 0 {
		return
	}
	s.owners.own(s.writer)
	s.runs.own(s.writer)
	for _, span := range e.freed {
		s.owners.Delete(place(&Owner{Span: span, Key: e.next.key}))
		s.runs.split(span)
	}
	for _, owner := range e.taken {
		s.owners.ReplaceOrInsert(place(owner))
		s.runs.merge(owner.Span)
	}
}

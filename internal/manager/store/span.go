package store

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
)

// Span is a stretch of an ordered space, First to Last inclusive, that at most one record may own.
type Span struct {
	Space       string
	First, Last string
	// What names the stretch for people.
	What string
	// Before and After, if set, are the points next to First and Last. Claims that touch then form runs; see View.Runs.
	Before, After string
}

// Owner is a Claim and the record that holds it.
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

// ownerLess orders by Last. Claims do not overlap, so that is also the order of First,
// and the claims that overlap a stretch follow each other.
func ownerLess(a, b *Owner) bool {
	if a.Space != b.Space {
		return a.Space < b.Space
	}
	return cmp.Or(cmp.Compare(a.Last, b.Last), cmp.Compare(a.Key, b.Key)) < 0
}

func (s *state) Owners(wanted Span) iter.Seq[Owner] {
	return func(yield func(Owner) bool) {
		s.owners.AscendGreaterOrEqual(&Owner{Span: Span{Space: wanted.Space, Last: wanted.First}}, func(owner *Owner) bool {
			return owner.Space == wanted.Space && owner.First <= wanted.Last && yield(*owner)
		})
	}
}

func (i *item) owners() []*Owner {
	if i.kind.Spans == nil || i.object == nil {
		return nil
	}
	spans := i.kind.Spans(i.object)
	owners := make([]*Owner, len(spans))
	for n, span := range spans {
		owners[n] = &Owner{Span: span, Kind: i.kind, Key: i.key}
	}
	return owners
}

// checkSpans refuses an item whose claims overlap another record's or each other.
func (s *state) checkSpans(next *item) error {
	wanted := next.owners()
	slices.SortFunc(wanted, func(a, b *Owner) int {
		return cmp.Or(cmp.Compare(a.Space, b.Space), cmp.Compare(a.First, b.First))
	})
	for n, claim := range wanted {
		if n > 0 && wanted[n-1].Space == claim.Space && wanted[n-1].Last >= claim.First {
			return &TakenError{Wanted: claim.Span, Owner: *wanted[n-1]}
		}
		for owner := range s.Owners(claim.Span) {
			if owner.Kind != next.kind || owner.Key != next.key {
				return &TakenError{Wanted: claim.Span, Owner: owner}
			}
		}
	}
	return nil
}

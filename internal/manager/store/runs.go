package store

import (
	"cmp"
	"iter"

	"github.com/google/btree"
)

// runs holds the longest stretches that claims cover without a gap, each as a Claim with only Space, First and Last.
type runs struct{ *btree.BTreeG[*Span] }

func runLess(a, b *Span) bool {
	return cmp.Or(cmp.Compare(a.Space, b.Space), cmp.Compare(a.Last, b.Last)) < 0
}

func (s *state) Runs(wanted Span) iter.Seq[Span] { return s.runs.overlapping(wanted) }

func (r runs) overlapping(wanted Span) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		r.AscendGreaterOrEqual(&Span{Space: wanted.Space, Last: wanted.First}, func(run *Span) bool {
			return run.Space == wanted.Space && run.First <= wanted.Last && yield(*run)
		})
	}
}

// take removes and returns the run that has a point.
func (r runs) take(space, point string) (run Span, found bool) {
	for run = range r.overlapping(Span{Space: space, First: point, Last: point}) {
		found = true
	}
	if found {
		r.Delete(&run)
	}
	return run, found
}

func (r runs) add(span Span) {
	if span.After == "" {
		return
	}
	merged := &Span{Space: span.Space, First: span.First, Last: span.Last}
	if left, found := r.take(span.Space, span.Before); found {
		merged.First = left.First
	}
	if right, found := r.take(span.Space, span.After); found {
		merged.Last = right.Last
	}
	r.ReplaceOrInsert(merged)
}

func (r runs) remove(span Span) {
	if span.After == "" {
		return
	}
	run, found := r.take(span.Space, span.First)
	if found && run.First < span.First {
		r.ReplaceOrInsert(&Span{Space: span.Space, First: run.First, Last: span.Before})
	}
	if found && span.Last < run.Last {
		r.ReplaceOrInsert(&Span{Space: span.Space, First: span.After, Last: run.Last})
	}
}

package store

import "iter"

// A run is a longest stretch that spans cover without a gap. It has only Space, First and Last.

func (s *state) Runs(wanted Span) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		s.runs.overlapping(wanted, func(run *Owner) bool { return yield(run.Span) })
	}
}

// take removes and returns the run that has a point, or nil.
func (t spanTree) take(space, point string) (run *Owner) {
	t.overlapping(Span{Space: space, First: point, Last: point}, func(found *Owner) bool {
		run = found
		return false
	})
	if run != nil {
		t.Delete(place(run))
	}
	return run
}

func (t spanTree) putRun(space, first, last string) {
	t.ReplaceOrInsert(place(&Owner{Span: Span{Space: space, First: first, Last: last}}))
}

func (t spanTree) merge(span Span) {
	if span.After == "" {
		return
	}
	if left := t.take(span.Space, span.Before); left != nil {
		span.First = left.First
	}
	if right := t.take(span.Space, span.After); right != nil {
		span.Last = right.Last
	}
	t.putRun(span.Space, span.First, span.Last)
}

func (t spanTree) split(span Span) {
	if span.After == "" {
		return
	}
	run := t.take(span.Space, span.First)
	if run != nil && run.First < span.First {
		t.putRun(span.Space, run.First, span.Before)
	}
	if run != nil && span.Last < run.Last {
		t.putRun(span.Space, span.After, run.Last)
	}
}

package store

import (
	"cmp"
	"iter"

	"github.com/google/btree"
)

// runs holds the longest stretches that claims cover without a gap, each as a Claim with only Space, First and Last.
type runs struct{ *btree.BTreeG[*Claim] }

func runLess(a, b *Claim) bool {
	return cmp.Or(cmp.Compare(a.Space, b.Space), cmp.Compare(a.Last, b.Last)) < 0
}

func (s *state) Runs(wanted Claim) iter.Seq[Claim] { return s.runs.overlapping(wanted) }

func (r runs) overlapping(wanted Claim) iter.Seq[Claim] {
	return func(yield func(Claim) bool) {
		r.AscendGreaterOrEqual(&Claim{Space: wanted.Space, Last: wanted.First}, func(run *Claim) bool {
			return run.Space == wanted.Space && run.First <= wanted.Last && yield(*run)
		})
	}
}

// take removes and returns the run that has a point.
func (r runs) take(space, point string) (run Claim, found bool) {
	for run = range r.overlapping(Claim{Space: space, First: point, Last: point}) {
		found = true
	}
	if found {
		r.Delete(&run)
	}
	return run, found
}

func (r runs) add(claim Claim) {
	if claim.After == "" {
		return
	}
	merged := &Claim{Space: claim.Space, First: claim.First, Last: claim.Last}
	if left, found := r.take(claim.Space, claim.Before); found {
		merged.First = left.First
	}
	if right, found := r.take(claim.Space, claim.After); found {
		merged.Last = right.Last
	}
	r.ReplaceOrInsert(merged)
}

func (r runs) remove(claim Claim) {
	if claim.After == "" {
		return
	}
	run, found := r.take(claim.Space, claim.First)
	if found && run.First < claim.First {
		r.ReplaceOrInsert(&Claim{Space: claim.Space, First: run.First, Last: claim.Before})
	}
	if found && claim.Last < run.Last {
		r.ReplaceOrInsert(&Claim{Space: claim.Space, First: claim.After, Last: run.Last})
	}
}

package pulse

import "testing"

func TestAHostIsSilentAfterFiveRoundsAndReturnsOnProbation(t *testing.T) {
	h := &host{}
	rounds := func(count int, answered, wantSilent bool) {
		t.Helper()
		for range count {
			h.answered = answered
			h.note()
		}
		if silent := h.owed > 0; silent != wantSilent {
			t.Fatalf("after %d rounds with answered=%t it is %+v", count, answered, h)
		}
	}
	rounds(missed-1, false, false)
	rounds(1, true, false)
	rounds(missed, false, true)
	rounds(missed, true, false)
	rounds(10*probation, false, true)
	rounds(probation-1, true, true)
	rounds(1, true, false)
}

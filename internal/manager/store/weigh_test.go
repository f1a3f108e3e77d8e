package store

import "testing"

func TestOnlyCommasOutsideStringsAreWeighed(t *testing.T) {
	for plain, want := range map[string]int{
		`[1,2,3]`: 2, `{"a,b":"c,d","":""}`: 1, `["\",",1]`: 1, `["\\",1,"\\\",,"]`: 2, `[1,"cut,`: 1, `,"`: 1, `"\`: 0,
	} {
		if got := countCommas([]byte(plain)); got != want {
			t.Errorf("%s has %d, want %d", plain, got, want)
		}
	}
}

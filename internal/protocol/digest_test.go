package protocol

import "testing"

func TestADigestNeverChanges(t *testing.T) {
	if got := DigestOf(map[string]int{"a": 1}); got != "015abd7f5cc57a2d" {
		t.Errorf("got %s, so an upgrade would disturb every host", got)
	}
}

//go:build linux && amd64

package wallclock

import (
	"testing"
	"time"
)

func TestOnlyTheWallClockMoves(t *testing.T) {
	const year = 365 * 24 * time.Hour
	before := time.Now()
	if err := Set(-year); err != nil {
		t.Fatal(err)
	}
	during := time.Now()
	_ = Set(0)
	if passed := during.Sub(before); passed < 0 || (during.Round(0).Sub(before.Round(0))-passed+year).Abs() > time.Hour || time.Now().Unix() < before.Unix() {
		t.Errorf("the clock went from %s to %s, and is at %s", before, during, time.Now())
	}
}

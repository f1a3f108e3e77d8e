package cluster

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/muster/muster/internal/manager/record"
)

func TestClustersThatBeginTogetherSpreadOverTheInterval(t *testing.T) {
	const every, clusters, parts = 6 * time.Hour, 1200, 12
	began := time.Date(2026, 3, 1, 12, 34, 56, 0, time.UTC)
	var inPart [parts]int
	for range clusters {
		uid := uuid.NewUUID()
		second := nextSlot(uid, every, began)
		if wait := second.Sub(began); wait <= 0 || wait > every+time.Second {
			t.Fatalf("the second snapshot of %s comes after %s", uid, wait)
		}
		inPart[second.Sub(began)%every/(every/parts)]++
		for _, took := range []time.Duration{0, time.Hour} {
			if third := nextSlot(uid, every, second.Add(took).Truncate(time.Second)); third.Sub(second) != every {
				t.Fatalf("after one that took %s, the next of %s comes %s later", took, uid, third.Sub(second))
			}
		}
	}
	for _, count := range inPart {
		if count > 2*clusters/parts {
			t.Fatalf("the half hours have %v", inPart)
		}
	}
}

func TestASnapshotThatASlowClockStampedIsNotDueAgain(t *testing.T) {
	// To the manager that takes the snapshot in, the order lies in the future.
	due := nextSlot("shop", time.Hour, time.Now().Add(time.Minute))
	stamped := (&record.SnapshotOrder{Since: due}).Now().Truncate(time.Second)
	if next := nextSlot("shop", time.Hour, stamped); !next.After(due) {
		t.Errorf("after the snapshot of %s the next is due at %s", due, next)
	}
}

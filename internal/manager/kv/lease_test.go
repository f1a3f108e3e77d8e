package kv_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/manager/kv"
)

// sighting is one watch of a prefix.
type sighting struct {
	t      *testing.T
	states chan []kv.Entry
	ended  chan error
}

func watchPrefix(t *testing.T, backend kv.Backend, prefix string) sighting {
	s := sighting{t, make(chan []kv.Entry, 1000), make(chan error, 1)}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	go func() {
		defer cancel()
		s.ended <- backend.WatchPrefix(ctx, prefix, func(entries []kv.Entry) { s.states <- entries })
	}()
	return s
}

// sees waits until the values are these, and returns the watch's error if it ends first.
func (s sighting) sees(want ...string) error {
	for {
		select {
		case entries := <-s.states:
			if slices.EqualFunc(entries, want, func(entry kv.Entry, value string) bool { return string(entry.Value) == value }) {
				return nil
			}
		case err := <-s.ended:
			return err
		}
	}
}

func (s sighting) mustSee(want ...string) {
	s.t.Helper()
	if err := s.sees(want...); err != nil {
		s.t.Fatalf("the watch ended before it showed [%s]: %v", strings.Join(want, " "), err)
	}
}

func testHold(t *testing.T, k keys) {
	key, watch := k.prefix+"m1", watchPrefix(t, k.Backend, k.prefix)
	watch.mustSee()
	old := must(k.Hold(t.Context(), key, []byte("old")))
	watch.mustSee("old")
	young := must(k.Hold(t.Context(), key, []byte("young")))
	watch.mustSee("young")
	receive(t, "the old holder to notice", old.Lost())
	old.Release()
	if entry := must(k.Get(t.Context(), key)); string(entry.Value) != "young" {
		t.Errorf("the old holder's release left %+v", entry)
	}
	young.Release()
	if entry := must(k.Get(t.Context(), key)); entry.Version != 0 {
		t.Errorf("a release left %+v", entry)
	}
	watch.mustSee()
	receive(t, "a released lease to be lost", young.Lost())

	again := must(k.Hold(t.Context(), key, []byte("again")))
	must(0, k.DeletePrefix(t.Context(), k.prefix))
	receive(t, "the holder to notice a deletion", again.Lost())
}

func testExpiry(t *testing.T, k keys) {
	// The renewed key is the older one wherever that can be, so it would expire first if renewing did nothing.
	renewed := must(k.Hold(t.Context(), k.prefix+"renewed", []byte("renewed")))
	holder := k.Backend
	k.abandon(k.prefix + "abandoned")
	if k.Backend != holder {
		renewed = must(k.Hold(t.Context(), k.prefix+"renewed", []byte("renewed")))
	}
	defer renewed.Release()
	watchPrefix(t, k.Backend, k.prefix).mustSee("renewed")
	select {
	case <-renewed.Lost():
		t.Error("the renewed key was lost too")
	default:
	}
}

func testWatchAcrossRestart(t *testing.T, k keys) {
	prefix := k.prefix + "in/"
	version := must(k.commit(0, kv.Op{Key: prefix + "a", Value: []byte("a")}, kv.Op{Key: prefix + "b", Value: []byte("b")}))
	watch := watchPrefix(t, k.Backend, prefix)
	watch.mustSee("a", "b")
	k.restart()
	// A compaction that falls on a deletion is the case that etcd 3.4 drops from a resumed watch.
	version = must(k.commit(version, kv.Op{Key: prefix + "a", Delete: true}))
	if k.compact != nil {
		k.compact()
	}
	if err := watch.sees("b"); errors.Is(err, context.DeadlineExceeded) {
		t.Fatal("the watch neither ended nor caught up")
	} else if err != nil {
		watch = watchPrefix(t, k.Backend, prefix)
		watch.mustSee("b")
	}
	must(k.commit(version, kv.Op{Key: prefix + "b", Delete: true}))
	watch.mustSee()
}

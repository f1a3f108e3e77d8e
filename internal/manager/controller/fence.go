package controller

import (
	"context"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// errHeld is a store.ErrFenced, and ends a step as quietly.
var errHeld = fmt.Errorf("%w, or a restore holds it", store.ErrFenced)

type stepKey struct{}

type step struct {
	loop *Loop
	key  string
}

// fence returns the context for work on key that concerns some subjects. Its transactions are refused once the key has left the share,
// once a restore holds one of the subjects, and if they write what the controller does not own.
func (l *Loop) fence(ctx context.Context, key string, subjects ...string) (context.Context, error) {
	isHeld := func(view store.View) bool {
		return slices.ContainsFunc(subjects, func(subject string) bool { return l.holdsBack(view, subject) })
	}
	if isHeld(l.records.Snapshot()) {
		return nil, errHeld
	}
	ctx = store.WithFence(ctx, func(view store.View) bool { return l.share.Holds(view, key) && !isHeld(view) })
	return context.WithValue(store.WithGuard(ctx, l.guard(l.Owns)), stepKey{}, step{l, key}), nil
}

// Regarding is for a Reconcile that serves many subjects under one key. It returns the context for work on some of them, or a
// store.ErrFenced if Declaration.Held is true for any. A subject that was held is queued as a key of its own when it is released.
func Regarding(ctx context.Context, subjects ...string) (context.Context, error) {
	s := ctx.Value(stepKey{}).(step)
	return s.loop.fence(ctx, s.key, subjects...)
}

// holdsBack parks a key that is held.
func (l *Loop) holdsBack(view store.View, key string) bool {
	if !l.Held(view, key) {
		return false
	}
	l.mu.Lock()
	l.parked.Insert(key)
	l.mu.Unlock()
	// The release may have been noticed since that view.
	if !l.Held(l.records.Snapshot(), key) {
		l.queue.Add(key)
	}
	return true
}

// release queues the parked keys that are held no longer.
func (l *Loop) release(view store.View) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key := range l.parked {
		if !l.Held(view, key) {
			l.parked.Delete(key)
			l.queue.Add(key)
		}
	}
}

// ambient are the kinds that the fence and record.AddEvent read on any controller's behalf.
var ambient = []*store.Kind{
	record.Members.Kind, record.Links.Kind, record.Restores.Kind, record.UnverifiedHosts.Kind, record.SiteKeys.Kind, record.Events.Kind, record.Tenants.Kind,
}

// guard refuses a write to any other kind than those owned. A read that was not declared may miss a trigger, but harms nothing, so it is only reported.
func (l *Loop) guard(owned []*store.Kind) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		for _, change := range tx.Changes() {
			if change.Kind != record.Events.Kind && !slices.Contains(owned, change.Kind) {
				l.log.Error(Undeclared, "controller", l.Name, "wrote", change.Kind.Name)
				return fmt.Errorf("controller %s does not own %s/%s; this is a fault in Muster, so please report it", l.Name, change.Kind.Name, change.Key)
			}
		}
		for _, kind := range tx.KindsRead() {
			if !slices.Contains(ambient, kind) && !slices.Contains(l.Owns, kind) && !slices.ContainsFunc(l.Reads, func(in Input) bool { return slices.Contains(in.Kinds, kind) }) {
				l.reportRead(kind)
			}
		}
		return nil
	}
}

// Undeclared is what is logged when a controller goes beyond its Declaration.
const Undeclared = "a controller used a kind that it has not declared; this is a fault in Muster, so please report it"

func (l *Loop) reportRead(kind *store.Kind) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.undeclared.Has(kind) {
		l.undeclared.Insert(kind)
		l.log.Error(Undeclared, "controller", l.Name, "read", kind.Name)
	}
}

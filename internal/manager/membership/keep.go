package membership

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

const (
	// Watches bring the news. checkEvery only bounds how long one that hangs can hide a death, or a lost store.
	checkEvery     = 2 * time.Second
	storePatience  = 5 * time.Second
	retryAfter     = 100 * time.Millisecond
	leaveTimeout   = 2 * time.Second
	askClocksEvery = time.Second
)

// Keep holds the registration and removes Members whose leases have ended. When ctx ends it hands this manager's work to the others
// and returns nil. It returns earlier only with ErrDisplaced.
func (s *Registration) Keep(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	defer s.leave(ctx)
	news := s.watch(ctx, &watching)
	for {
		err := s.tend(ctx)
		if errors.Is(err, ErrDisplaced) {
			return err
		}
		var changed, lost <-chan struct{}
		next := retryAfter
		if s.jumped {
			next = askClocksEvery
		} else if err == nil {
			next, changed, lost = checkEvery, news, s.lease.Lost()
		}
		select {
		case <-changed:
		case <-lost:
		case <-time.After(next):
		case <-ctx.Done():
			return nil
		}
	}
}

// watch signals whenever a lease or a Member comes or goes.
func (s *Registration) watch(ctx context.Context, watching *sync.WaitGroup) <-chan struct{} {
	news := make(chan struct{}, 1)
	signal := func() {
		select {
		case news <- struct{}{}:
		default:
		}
	}
	watching.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) { _ = s.Backend.WatchPrefix(ctx, LeasePrefix, func([]kv.Entry) { signal() }) }, retryAfter)
	})
	watching.Go(func() {
		s.Store.Follow(ctx, func(_ *store.Snapshot, change store.Change) {
			if record.MovesManagers(change) {
				signal()
			}
		})
	})
	return news
}

func (s *Registration) tend(ctx context.Context) error {
	if err := s.outlastJump(ctx); err != nil {
		return err
	}
	// A manager holds its lease before it registers. So a Member that was read first and has no lease afterwards has lost it.
	view := s.Store.Snapshot()
	living, err := s.living(ctx)
	if ctx.Err() == nil {
		s.noteStore(err)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	if s.term(view) == (Term{}) {
		s.Log.Warn("this manager is no longer a member, and its work has moved; joining again")
		return s.register(ctx, false)
	}
	for member := range record.Members.All(view) {
		if slices.Contains(living, LeasePrefix+member.Annotations[instanceAnnotation]) {
			continue
		}
		removed, err := s.remove(ctx, func(m *api.Member) bool { return m.UID == member.UID })
		if err != nil {
			return err
		}
		if removed {
			s.Log.Warn("a manager's lease has ended; its work has moved", "member", member.Name)
		}
	}
	return nil
}

// outlastJump has a manager whose clock has jumped stand aside like one without a store. Afterwards it joins anew,
// so that nothing is kept of what it worked out meanwhile, and no timer runs on that was set by another clock.
func (s *Registration) outlastJump(ctx context.Context) error {
	if s.CheckClock == nil {
		return nil
	}
	if jump := s.CheckClock(); jump != nil {
		if !s.jumped {
			s.Log.Error(jump.Error())
		}
		if s.jumped = true; !s.SettleClock(ctx) {
			if s.isRenewing() {
				s.lease.Release()
			}
			if !s.cutOff {
				s.cutOff = true
				s.CutOff(true)
			}
			return jump
		}
		s.Log.Warn("the clock is back, or the site shows the same time; this manager goes on")
	}
	if !s.jumped {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	_, err := s.remove(ctx, s.is)
	s.jumped = err != nil
	return err
}

// living returns the keys of the leases. This manager's is among them: if it was lost, it is taken again,
// and unless another manager has noticed in between nothing moves.
func (s *Registration) living(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	own := LeasePrefix + s.instance
	for {
		keys, err := s.Backend.Keys(ctx, LeasePrefix)
		if err != nil || (slices.Contains(keys, own) && s.isRenewing()) {
			return keys, err
		}
		lease, err := s.Backend.Hold(ctx, own, []byte(s.Name))
		if err != nil {
			return nil, err
		}
		s.lease = lease
	}
}

func (s *Registration) isRenewing() bool {
	if s.lease == nil {
		return false
	}
	select {
	case <-s.lease.Lost():
		return false
	default:
		return true
	}
}

func (s *Registration) noteStore(err error) {
	if s.cutOff == (err != nil) {
		return
	}
	if s.cutOff = err != nil; s.cutOff {
		s.Log.Error("cut off from the store; this manager decides nothing until it answers again", "error", err)
	} else {
		s.Log.Warn("the store answers again")
	}
	s.CutOff(s.cutOff)
}

// leave is best effort: if the store does not answer, the lease runs out.
func (s *Registration) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
	defer cancel()
	_, _ = s.remove(ctx, s.is)
	if s.lease != nil {
		s.lease.Release()
	}
}

package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/internal/manager/kv"
)

var errOverwritten = errors.New("the log no longer holds that commit")

// load reads every record afresh. Watches cannot resume across it.
func (s *Store) load(ctx context.Context) error {
	image, at, err := readImage(ctx, s.backend)
	if err != nil {
		return err
	}
	if at.version == 0 {
		at.Format, image.Format = s.firstFormat, s.firstFormat
	}
	loaded, err := image.open(s.codec)
	if err == nil {
		s.publish(loaded, at)
	}
	return err
}

// catchUp reads the head and replays the log up to it.
func (s *Store) catchUp(ctx context.Context) error {
	entry, err := s.get(ctx, headKey)
	if err != nil || entry.Version == s.head.version {
		return err
	}
	at, err := parseHead(entry)
	if err != nil {
		return err
	}
	if at.Commit < s.head.Commit {
		return fmt.Errorf("the store went back from commit %d to %d; if it was restored on purpose, restart this manager", s.head.Commit, at.Commit)
	}
	switch err := s.replay(ctx, at); {
	case errors.Is(err, errOverwritten):
		s.log.Warn("fell behind the store's log; loading all records again")
	case errors.Is(err, kv.ErrDamaged):
		s.log.Warn("the store's log does not lead to its head; loading all records again", "error", err)
	default:
		return err
	}
	return s.load(ctx)
}

func (s *Store) replay(ctx context.Context, to head) error {
	next := s.Snapshot().fork()
	next.format = to.Format
	var changes []Change
	for commit := s.head.Commit + 1; commit <= to.Commit; commit++ {
		logged, err := s.readLog(ctx, commit)
		if err != nil {
			return err
		}
		for _, w := range logged.writes {
			written, err := s.codec.unpack(w.Path, w.Value)
			if err != nil {
				return kv.Damagef("commit %d: %w", commit, err)
			}
			changes = append(changes, next.apply(newEdit(next.find(written.kind, written.key), written)))
		}
	}
	if _, err := s.codec.current(&next); err != nil {
		return err
	}
	if err := to.agrees(next.tally); err != nil {
		return err
	}
	s.publish(s.Snapshot().successor(next, changes), to)
	return nil
}

func (s *Store) readLog(ctx context.Context, commit uint64) (logEntry, error) {
	stored, err := s.get(ctx, logKey(commit))
	if err != nil {
		return logEntry{}, err
	}
	if stored.Version == 0 {
		return logEntry{}, errOverwritten
	}
	entry, err := parseLogEntry(stored.Value)
	if err == nil && entry.commit != commit {
		err = errOverwritten
	}
	return entry, err
}

func (s *Store) get(ctx context.Context, key string) (kv.Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, backendTimeout)
	defer cancel()
	entry, err := s.backend.Get(ctx, key)
	if err != nil {
		return entry, fmt.Errorf("the store does not answer: %w", err)
	}
	return entry, nil
}

// tail brings in other managers' commits.
func (s *Store) tail(ctx context.Context) {
	moved := make(chan uint64, 1)
	s.running.Go(func() {
		for ctx.Err() == nil {
			// A broken watch costs only latency, and the next Sync reports a store that is really away.
			_ = s.backend.Watch(ctx, headKey, func(version uint64) {
				select {
				case <-moved:
				default:
				}
				moved <- version
			})
			pause(ctx, time.Second)
		}
	})
	confirm := time.NewTicker(confirmEvery)
	defer confirm.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-confirm.C:
		case version := <-moved:
			if version == s.headVersion.Load() {
				continue
			}
		}
		if _, err := s.Sync(ctx); err != nil && ctx.Err() == nil {
			s.log.Warn("cannot follow the store", "error", err)
			if (errors.Is(err, kv.ErrDamaged) || errors.Is(err, ErrWrongKey)) && s.onDamage != nil {
				s.onDamage(err)
			}
		}
	}
}

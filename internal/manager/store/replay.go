package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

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

// catchUp reads the head, with Store.get or Store.peek, and replays the log up to it.
func (s *Store) catchUp(ctx context.Context, read reader) error {
	entry, err := read(ctx, headKey)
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
	s.pace.rival = time.Now()
	switch err := s.contain(func() error { return s.replay(ctx, at) }); {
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

// readLog asks the nearest copy first. No two commits have one number, so any copy that has the entry has the right one.
func (s *Store) readLog(ctx context.Context, commit uint64) (logEntry, error) {
	if peeker, ok := s.backend.(kv.Peeker); ok {
		if entry, err := readEntry(ctx, peeker.Peek, commit); err == nil {
			return entry, nil
		}
	}
	return readEntry(ctx, s.backend.Get, commit)
}

func readEntry(ctx context.Context, read reader, commit uint64) (logEntry, error) {
	stored, err := read.inTime(ctx, logKey(commit))
	if err != nil || stored.Version == 0 {
		return logEntry{}, cmp.Or(err, errOverwritten)
	}
	entry, err := parseLogEntry(stored.Value)
	if err == nil && entry.commit != commit {
		err = errOverwritten
	}
	return entry, err
}

type reader func(ctx context.Context, key string) (kv.Entry, error)

func (read reader) inTime(ctx context.Context, key string) (kv.Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, backendTimeout)
	defer cancel()
	entry, err := read(ctx, key)
	if err != nil {
		return entry, fmt.Errorf("the store does not answer: %w", err)
	}
	return entry, nil
}

func (s *Store) get(ctx context.Context, key string) (kv.Entry, error) {
	return reader(s.backend.Get).inTime(ctx, key)
}

// peek reads the head as cheaply as the backend allows. It may be outdated, but is never older than this manager's.
func (s *Store) peek(ctx context.Context, key string) (kv.Entry, error) {
	peeker, ok := s.backend.(kv.Peeker)
	if !ok {
		return s.get(ctx, key)
	}
	entry, err := reader(peeker.Peek).inTime(ctx, key)
	if entry.Version < s.head.version {
		entry = kv.Entry{Version: s.head.version}
	}
	return entry, err
}

// reach catches up with a version that the head is known to have had. The nearest copy may lack it even if its own watch
// has told of it: etcd notifies its watchers before it shows a write to its readers.
func (s *Store) reach(ctx context.Context, version uint64) (err error) {
	for _, read := range []reader{s.peek, s.get} {
		if err == nil && s.head.version < version {
			err = s.catchUp(ctx, read)
		}
	}
	return err
}

// watchHead tells the committing goroutine of each commit. A broken watch costs only latency.
func (s *Store) watchHead(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		_ = s.backend.Watch(ctx, headKey, func(version uint64) {
			select {
			case <-s.moved:
			default:
			}
			s.moved <- version
		})
	}, time.Second)
}

// keepConfirming makes up for a watch that hangs, and reports a store that cannot be followed.
func (s *Store) keepConfirming(ctx context.Context) {
	_ = wait.PollUntilContextCancel(ctx, confirmEvery, false, func(ctx context.Context) (bool, error) {
		if _, err := s.Sync(ctx); err != nil && ctx.Err() == nil {
			s.log.Warn("cannot follow the store", "error", err)
			if (errors.Is(err, kv.ErrDamaged) || errors.Is(err, ErrWrongKey)) && s.onDamage != nil {
				s.onDamage(err)
			}
		}
		return false, nil
	})
}

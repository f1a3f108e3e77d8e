package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/muster/muster/internal/manager/kv"
)

// Reseal leaves nothing in the backend's records and log under any key but the one that seals now.
// It may be cut off at any point. What the backend keeps of earlier values is for kv.Forgetter.
func (s *Store) Reseal(ctx context.Context) error {
	view, err := s.Sync(ctx)
	if err != nil {
		return err
	}
	current, err := s.codec.current(view)
	if err != nil {
		return err
	}
	stale, err := s.sealedOtherwise(ctx, current)
	if err != nil {
		return err
	}
	if len(stale) > 0 {
		if err := s.rewrite(ctx, stale, func(*item) bool { return true }); err != nil {
			return err
		}
		if stale, err = s.sealedOtherwise(ctx, current); err != nil {
			return err
		}
	}
	if len(stale) > 0 {
		return fmt.Errorf("%w: record %s cannot be written again; make it smaller, or delete it", ErrTooLarge, pathOf(stale[0].kind, stale[0].key))
	}
	for slot := range uint64(logSlots) {
		if err := s.resealLog(ctx, slot, current); err != nil {
			return err
		}
	}
	return nil
}

// sealedOtherwise asks the backend, since memory has only what the records say.
func (s *Store) sealedOtherwise(ctx context.Context, current *sealer) (stale []*item, err error) {
	image, err := Export(ctx, s.backend)
	if err != nil {
		return nil, err
	}
	for path, value := range image.Records {
		if resealed, err := s.codec.reseal(path, value, current); err != nil {
			return nil, err
		} else if name, key, _ := strings.Cut(path, "/"); resealed != nil {
			stale = append(stale, &item{kind: s.codec.kinds[name], key: key})
		}
	}
	return stale, nil
}

// resealLog keeps an entry's number and ID, so a manager that is behind, or has lost a reply, still learns from it. The checksums
// that change are of values that later commits have replaced, so the log leads to the same tally.
func (s *Store) resealLog(ctx context.Context, slot uint64, current *sealer) error {
	stored, err := s.get(ctx, logKey(slot))
	if err != nil || stored.Version == 0 {
		return err
	}
	entry, err := parseLogEntry(stored.Value)
	changed := false
	for i := 0; i < len(entry.writes) && err == nil; i++ {
		var resealed []byte
		if resealed, err = s.codec.reseal(entry.writes[i].Path, entry.writes[i].Value, current); resealed != nil {
			entry.writes[i].Value, changed = resealed, true
		}
	}
	if err != nil {
		// It is damaged, and of no use to anyone. Whoever looks for it takes it as overwritten.
		entry, changed = logEntry{}, true
	}
	if !changed {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, backendTimeout)
	defer cancel()
	_, err = s.backend.Commit(ctx, kv.Txn{Guard: logKey(slot), Version: stored.Version, Ops: []kv.Op{{Key: logKey(slot), Value: entry.encode()}}})
	if errors.Is(err, kv.ErrConflict) {
		// A new commit has taken the slot.
		return nil
	}
	return err
}

// Reseal returns the Image with every sealed record under the newest of the keys.
func (i Image) Reseal(options Options) (Image, error) {
	codec, err := newCodec(options.Kinds, options.Key)
	if err != nil {
		return Image{}, err
	}
	i.Records = maps.Clone(i.Records)
	for path, value := range i.Records {
		if resealed, err := codec.reseal(path, value, codec.newest()); err != nil {
			return Image{}, err
		} else if resealed != nil {
			i.Records[path] = resealed
		}
	}
	return i, nil
}

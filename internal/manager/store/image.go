package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/manager/kv"
)

// bulkTimeout bounds reading or writing all records. A call to a server that is frozen would never end.
const bulkTimeout = 5 * time.Minute

// Image is every record at one instant, as the backend has them: sealed records stay sealed.
type Image struct {
	Format   int    `json:"format"`
	Revision uint64 `json:"revision"`
	// Records are by kind and key, such as "hosts/h1".
	Records map[string][]byte `json:"records"`
}

// ErrNotEmpty refuses an Import into a backend that is in use.
var ErrNotEmpty = errors.New("the store is not empty, and a restore overwrites nothing")

// ErrEmpty refuses an Export of a backend that has no records.
var ErrEmpty = errors.New("the store is empty, so there is nothing to back up; if it held a site, restore that")

var errUnfinishedImport = errors.New("a restore into this store is under way or was cut off; let it finish, or run the same command again")

// IsEmpty reports whether a backend has neither a head nor any record.
func IsEmpty(ctx context.Context, backend kv.Backend) (bool, error) {
	entry, err := backend.Get(ctx, headKey)
	var keys []string
	if err == nil && entry.Version == 0 {
		keys, err = backend.Keys(ctx, statePrefix)
	}
	if err != nil {
		return false, fmt.Errorf("reading the store: %w", err)
	}
	return entry.Version == 0 && len(keys) == 0, nil
}

// Export reads an Image, without holding up any writer. It refuses a store that is damaged,
// and one that is empty: a backup of nothing would take the place of a good one.
func Export(ctx context.Context, backend kv.Backend) (Image, error) {
	image, at, err := readImage(ctx, backend)
	if err == nil && at.version == 0 {
		err = ErrEmpty
	}
	return image, err
}

func readImage(ctx context.Context, backend kv.Backend) (Image, head, error) {
	ctx, cancel := context.WithTimeout(ctx, bulkTimeout)
	defer cancel()
	entries, err := backend.List(ctx, statePrefix)
	if err != nil {
		return Image{}, head{}, fmt.Errorf("reading the store: %w", err)
	}
	var headEntry kv.Entry
	if len(entries) > 0 && entries[0].Key == headKey {
		headEntry, entries = entries[0], entries[1:]
	} else if len(entries) > 0 {
		return Image{}, head{}, kv.Damagef("it has records but no key %s", headKey)
	}
	at, err := parseHead(headEntry)
	if err != nil {
		return Image{}, head{}, err
	}
	image := Image{Format: at.Format, Revision: at.Revision, Records: make(map[string][]byte, len(entries))}
	for _, entry := range entries {
		image.Records[strings.TrimPrefix(entry.Key, recordPrefix)] = entry.Value
	}
	found, err := image.tally()
	if err == nil {
		err = at.agrees(found)
	}
	return image, at, err
}

func (i Image) tally() (all tally, err error) {
	for path, value := range i.Records {
		sum, err := verify(path, value)
		if err != nil {
			return tally{}, err
		}
		all.add(sum)
	}
	return all, nil
}

// Open decodes every record.
func (i Image) Open(options Options) (*Snapshot, error) {
	codec, err := newCodec(options.Kinds, options.Key)
	if err != nil {
		return nil, err
	}
	return i.open(codec)
}

func (i Image) open(codec *codec) (*Snapshot, error) {
	if i.Format > Format {
		return nil, fmt.Errorf("the records have format %d and this Muster reads up to %d; run the newer Muster that wrote them", i.Format, Format)
	}
	// Decoding is most of a manager's start.
	paths := slices.Sorted(maps.Keys(i.Records))
	edits := make([]*edit, len(paths))
	var decoders errgroup.Group
	for first, stride := 0, runtime.GOMAXPROCS(0); first < stride; first++ {
		decoders.Go(func() error {
			for n := first; n < len(paths); n += stride {
				read, err := codec.unpack(paths[n], i.Records[paths[n]])
				if err != nil {
					return err
				}
				edits[n] = newEdit(nil, read)
			}
			return nil
		})
	}
	if err := decoders.Wait(); err != nil {
		return nil, err
	}
	loaded := newState()
	loaded.revision, loaded.format = i.Revision, max(i.Format, 1)
	for _, next := range edits {
		loaded.set(next)
	}
	if _, err := codec.current(&loaded); err != nil {
		return nil, err
	}
	return &Snapshot{state: loaded.fork(), superseded: make(chan struct{})}, nil
}

// Amend returns the Image after a transaction, which may be of any size.
func (i Image) Amend(options Options, change func(*Tx) error) (Image, error) {
	codec, err := newCodec(options.Kinds, options.Key)
	if err != nil {
		return Image{}, err
	}
	opened, err := i.open(codec)
	if err != nil {
		return Image{}, err
	}
	tx := &Tx{state: opened.state, codec: codec}
	if err := change(tx); err != nil || tx.failed != nil {
		return Image{}, cmp.Or(err, tx.failed)
	}
	amended := Image{Format: tx.format, Revision: tx.revision, Records: maps.Clone(i.Records)}
	for _, w := range tx.writes {
		if amended.Records[w.Path] = w.Value; len(w.Value) == 0 {
			delete(amended.Records, w.Path)
		}
	}
	return amended, nil
}

// Import writes an Image into a backend that is empty, or that holds an Import that was cut off.
// Until the last transaction the head says that it is unfinished, so no manager ever loads a part.
func Import(ctx context.Context, backend kv.Backend, image Image) error {
	batches, err := image.batches(backend.Limits())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, bulkTimeout)
	defer cancel()
	version, err := vacancy(ctx, backend)
	if err != nil {
		return err
	}
	swap := func(to head, ops []kv.Op) (err error) {
		version, err = backend.Commit(ctx, kv.Txn{Guard: headKey, Version: version, Ops: append(ops, kv.Op{Key: headKey, Value: to.encode()})})
		if err != nil {
			return fmt.Errorf("writing to the store: %w; run the restore again", err)
		}
		return nil
	}
	finished := head{Format: max(image.Format, 1), Revision: image.Revision}
	if finished.tally, err = image.tally(); err != nil {
		return err
	}
	unfinished := func() head { return head{Format: finished.Format, Importing: rand.Text()} }
	if err := swap(unfinished(), nil); err != nil {
		return err
	}
	if err := backend.DeletePrefix(ctx, recordPrefix); err != nil {
		return fmt.Errorf("clearing an earlier attempt: %w; run the restore again", err)
	}
	for _, ops := range batches {
		if err := swap(unfinished(), ops); err != nil {
			return err
		}
	}
	// A deletion has no guard, so that of a rival or of an earlier attempt may have landed late.
	if keys, err := backend.Keys(ctx, recordPrefix); err != nil || len(keys) != len(image.Records) {
		return errors.Join(err, fmt.Errorf("the store has %d of %d records; run the restore again", len(keys), len(image.Records)))
	}
	return swap(finished, nil)
}

// vacancy returns the version of the head that an Import may replace.
func vacancy(ctx context.Context, backend kv.Backend) (uint64, error) {
	entry, err := backend.Get(ctx, headKey)
	if err != nil {
		return 0, fmt.Errorf("reading the store: %w", err)
	}
	if _, err := parseHead(entry); errors.Is(err, errUnfinishedImport) {
		return entry.Version, nil
	}
	keys, err := backend.Keys(ctx, "")
	if err == nil && len(keys) > 0 {
		err = ErrNotEmpty
	}
	return 0, err
}

func (i Image) batches(limits kv.Limits) (batches [][]kv.Op, err error) {
	room := 0
	for _, path := range slices.Sorted(maps.Keys(i.Records)) {
		// At this cost the record can also be written again, with its log entry.
		cost := write{Path: path, Value: i.Records[path]}.cost()
		if cost > limits.Bytes-1024 {
			return nil, fmt.Errorf("%w: record %s has %d KiB, where %d KiB fit; restore onto etcd", ErrTooLarge, path, cost/2>>10, limits.Bytes/2>>10)
		}
		if cost > room || len(batches[len(batches)-1]) == limits.Ops-1 {
			batches, room = append(batches, nil), limits.Bytes-1024
		}
		last := len(batches) - 1
		batches[last], room = append(batches[last], kv.Op{Key: recordPrefix + path, Value: i.Records[path]}), room-cost
	}
	return batches, nil
}

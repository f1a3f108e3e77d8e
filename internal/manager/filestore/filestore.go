// Package filestore keeps every snapshot, and every Release's and Image's file, on every manager. Files are too large for the store, so managers copy them from each other.
package filestore

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/filestore/atrest"
	"github.com/muster/muster/internal/manager/membership/peer"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
)

// Path, followed by a digest, is the route that a Store serves.
const Path = peer.Prefix + "files/"

// encryptsQuery is how a manager that asks for a snapshot's file says that it has the key to keep it under.
const encryptsQuery = "encrypts"

// offer has a manager obtain a file. Key is that of a snapshot whose Snapshot is yet to be made.
type offer struct {
	Key keyring.Ring `json:"key,omitempty"`
}

// secureTimeout bounds the wait for a release file to reach every manager.
const secureTimeout = 30 * time.Minute

// Store is one manager's files.
type Store struct {
	Dir blob.Dir

	records *store.Store
	peers   *peer.Client
	copies  singleflight.Group
	// arriving has, by digest, the keyring.Ring of each snapshot whose Snapshot is yet to be made.
	arriving sync.Map

	// open ends with Close, which then waits for those who hold writing.
	open    context.Context
	close   context.CancelFunc
	writing sync.RWMutex
	closed  bool
}

// New returns the Store of a directory.
func New(records *store.Store, dir blob.Dir, peers *peer.Client) *Store {
	open, stop := context.WithCancel(context.Background())
	return &Store{Dir: dir, records: records, peers: peers, open: open, close: stop}
}

// Close returns once nothing more is written to the directory. The server must have dropped its connections.
func (d *Store) Close() {
	d.close()
	d.writing.Lock()
	defer d.writing.Unlock()
	d.closed = true
}

// write runs what writes to the directory, unless the Store is closed.
func (d *Store) write(do func() error) error {
	d.writing.RLock()
	defer d.writing.RUnlock()
	if d.closed {
		return errors.New("the manager is stopping")
	}
	return do()
}

// Obtain returns once this manager has the file. A copy that is under way goes on when ctx ends, for the next caller.
func (d *Store) Obtain(ctx context.Context, digest string) error {
	if atrest.Has(d.Dir, digest) {
		return nil
	}
	copied := d.copies.DoChan(digest, func() (any, error) { return nil, d.copyFromPeer(digest) })
	select {
	case result := <-copied:
		return result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (d *Store) copyFromPeer(digest string) error {
	if !api.IsDigest(digest) {
		return route.Errorf(http.StatusNotFound, "%.80q names no file: %v", digest, blob.ErrBadDigest)
	}
	ctx, cancel := context.WithTimeout(d.open, blob.StallTimeout)
	defer cancel()
	if _, err := d.records.Sync(ctx); err != nil {
		return err
	}
	var causes string
	for _, member := range d.peers.Others() {
		err := d.copyFrom(member, digest)
		if err == nil {
			return nil
		}
		causes += " (from " + member.Name + ": " + err.Error() + ")"
	}
	return route.Errorf(http.StatusNotFound, "the manager lacks the file %q%s; run `muster release add` for its Release again, or `muster image add` for its Image", digest, causes)
}

func (d *Store) copyFrom(member *api.Member, digest string) error {
	ctx, stall := blob.WatchStall(d.open)
	defer stall.Stop()
	path, keys := Path+digest, d.arrivingKey(digest)
	if keys = keys.With(atrest.KeysToWrite(d.records.Snapshot(), digest)); keys != nil {
		path += "?" + encryptsQuery
	}
	return d.peers.Do(ctx, member, http.MethodGet, path, nil, func(content io.Reader) error {
		return d.write(func() error { return atrest.Put(d.Dir, digest, keys, d.whileThereIsRoom(stall.Reader(content))) })
	})
}

// Expect tells the Store the key, if any, of a snapshot's file, until forget is called. By then the Snapshot has the key, or never will.
func (d *Store) Expect(digest string, key keyring.Ring) (forget func()) {
	d.arriving.Store(digest, key)
	return func() { d.arriving.Delete(digest) }
}

// arrivingKey is to be asked before the store, which has whatever key has been forgotten.
func (d *Store) arrivingKey(digest string) keyring.Ring {
	found, _ := d.arriving.Load(digest)
	key, _ := found.(keyring.Ring)
	return key
}

// Open returns the content of a file that is here: a Release's, an Image's, or that of a Snapshot in view.
func (d *Store) Open(view store.View, digest string) (io.ReadSeekCloser, error) {
	return atrest.Open(d.Dir, digest, atrest.KeysOf(view, digest))
}

// Spread has every manager obtain a file, and returns once each has it, has failed or has gone. It reports whether this one has it.
func (d *Store) Spread(ctx context.Context, digest string) bool {
	d.Own(d.records.Snapshot(), digest)
	if _, err := d.records.Sync(ctx); err != nil || d.Obtain(ctx, digest) != nil {
		return false
	}
	var asking sync.WaitGroup
	for _, member := range d.peers.Others() {
		// A manager that fails says so in its own log, and tries again once a record names the file.
		asking.Go(func() {
			_, _ = peer.Post[route.None](ctx, d.peers, member, Path+digest, offer{Key: d.arrivingKey(digest)})
		})
	}
	asking.Wait()
	return true
}

// Secure is Spread for the API, which asks before it accepts a Release or an Image.
func (d *Store) Secure(digest string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), secureTimeout)
	defer cancel()
	return d.Spread(ctx, digest)
}

// ServeHTTP serves other managers: GET reads a file that is here, and POST has this manager obtain one.
func (d *Store) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	digest := r.PathValue("digest")
	if r.Method == http.MethodPost {
		d.Own(d.records.Snapshot(), digest)
		route.JSON(func(r *http.Request, offered offer) (route.None, error) {
			defer d.Expect(digest, offered.Key)()
			return route.None{}, d.Obtain(r.Context(), digest)
		}).ServeHTTP(w, r)
	} else if err := d.serveToPeer(w, r, digest); err != nil {
		route.Fail(w, err)
	}
}

func (d *Store) serveToPeer(w http.ResponseWriter, r *http.Request, digest string) error {
	if !atrest.Has(d.Dir, digest) {
		return route.Errorf(http.StatusNotFound, "it has no such file")
	}
	arriving := d.arrivingKey(digest)
	view, err := d.records.Sync(r.Context())
	if err != nil {
		return err
	}
	if (arriving != nil || atrest.KeysToWrite(view, digest) != nil) && !r.URL.Query().Has(encryptsQuery) {
		return route.Errorf(http.StatusConflict, "it gives a snapshot only to a manager that has its key")
	}
	file, err := atrest.Open(d.Dir, digest, arriving.With(atrest.KeysOf(view, digest)))
	if err != nil {
		return route.Errorf(http.StatusNotFound, "it cannot read the file: %v", err)
	}
	defer file.Close()
	ServeFile(w, r, file)
	return nil
}

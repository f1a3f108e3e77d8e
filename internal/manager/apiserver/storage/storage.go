// Package storage implements k8s.io/apiserver's storage.Interface on Muster's store.
package storage

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"

	"github.com/muster/muster/internal/manager/auth/meter"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/store"
)

// storeTimeout is shorter than the API's own deadline, so that the client hears what it was waiting for.
const storeTimeout = 15 * time.Second

// Reader is the part of a store.View that the API reads through.
type Reader interface {
	Get(kind *store.Kind, key string) store.Object
	Scan(kind *store.Kind, prefix, from string) iter.Seq[store.Object]
}

// Storage serves one kind, whose records must be runtime.Objects. Its keys are Prefix, a slash and the record's key.
// Records do not expire: times to live are ignored.
type Storage struct {
	Store *store.Store
	Kind  *store.Kind
	// Admit, if set, runs inside each write's transaction, before the write. before is nil for a creation and after for a deletion.
	Admit func(ctx context.Context, tx *store.Tx, before, after store.Object) error
	// Imply, if set, adds records that exist without being stored. Watches do not report their coming and going.
	Imply func(Reader) Reader
	// Audience, if set, says who a request is for.
	Audience func(context.Context) Audience
	// Display, if set, is laid over the records that are read.
	Display Display
}

var _ storage.Interface = (*Storage)(nil)

// Prefix is the root of the kind's keys.
func (s *Storage) Prefix() string { return "/" + s.Kind.Name }

func (s *Storage) recordKey(key string, recursive bool) (string, error) {
	key, err := storage.PrepareKey(s.Prefix()+"/", key, recursive)
	return strings.TrimPrefix(key, s.Prefix()+"/"), err
}

func (s *Storage) reader(stored Reader) Reader {
	if s.Imply == nil {
		return stored
	}
	return s.Imply(stored)
}

// Get implements storage.Interface.
func (s *Storage) Get(ctx context.Context, key string, options storage.GetOptions, out runtime.Object) error {
	name, err := s.recordKey(key, false)
	if err != nil {
		return err
	}
	snapshot, err := s.syncTo(ctx, options.ResourceVersion)
	if err != nil {
		return err
	}
	switch found := s.audience(ctx).show(snapshot, s.reader(snapshot).Get(s.Kind, name)); {
	case found != nil:
		if err := meter.Of(ctx).Read(snapshot.Size(s.Kind, name)); err != nil {
			return err
		}
		copyInto(out, found)
		return nil
	case options.IgnoreNotFound:
		return runtime.SetZeroValue(out)
	}
	return storage.NewKeyNotFoundError(key, 0)
}

func (s *Storage) sync(ctx context.Context) (*store.Snapshot, error) {
	if err := s.update(ctx, func(*store.Tx) error { return nil }); err != nil {
		return nil, err
	}
	return s.Store.Snapshot(), nil
}

// syncTo returns the newest state, and refuses a resourceVersion that the store has not reached.
func (s *Storage) syncTo(ctx context.Context, resourceVersion string) (*store.Snapshot, error) {
	least, err := s.Versioner().ParseResourceVersion(resourceVersion)
	if err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("invalid resource version: %v", err))
	}
	snapshot, err := s.sync(ctx)
	if err == nil && snapshot.Revision() < least {
		return nil, storage.NewTooLargeResourceVersionError(least, snapshot.Revision(), 0)
	}
	return snapshot, err
}

// verdict marks an error as a transaction's own, as opposed to the store's.
type verdict struct{ error }

func (s *Storage) update(ctx context.Context, change func(*store.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	err := s.Store.Update(ctx, func(tx *store.Tx) error {
		if err := change(tx); err != nil {
			return verdict{err}
		}
		return nil
	})
	if refusal, ok := errors.AsType[verdict](err); ok {
		return refusal.error
	}
	switch _, panicked := errors.AsType[*store.PanicError](err); {
	case err == nil:
		return nil
	case panicked:
		return apierrors.NewInternalError(err)
	case errors.Is(err, store.ErrTooLarge):
		return apierrors.NewRequestEntityTooLargeError(err.Error())
	case errors.Is(err, kv.ErrNoSpace):
		return apierrors.NewServiceUnavailable("the site's store has reached its quota, and the managers have not been able to make room; their logs say why. " +
			"The write may or may not have happened; try again")
	}
	return apierrors.NewServiceUnavailable(fmt.Sprintf(
		"the manager got no answer from its store (%v). A write may or may not have happened; check the store and try again", err))
}

// clone returns a copy that the caller owns. Even encoding an object writes to it.
func clone(record store.Object) runtime.Object { return record.(runtime.Object).DeepCopyObject() }

// lend is clone for a caller that only encodes: all below the record's top level is still the store's.
func lend(record store.Object) runtime.Object {
	own := reflect.New(reflect.TypeOf(record).Elem())
	own.Elem().Set(reflect.ValueOf(record).Elem())
	return own.Interface().(runtime.Object)
}

func copyInto(out runtime.Object, record store.Object) {
	reflect.ValueOf(out).Elem().Set(reflect.ValueOf(clone(record)).Elem())
}

// Versioner implements storage.Interface.
func (s *Storage) Versioner() storage.Versioner { return storage.APIObjectVersioner{} }

// Stats implements storage.Interface.
func (s *Storage) Stats(context.Context) (storage.Stats, error) {
	var stats storage.Stats
	for range s.Store.Snapshot().Scan(s.Kind, "", "") {
		stats.ObjectCount++
	}
	return stats, nil
}

// GetCurrentResourceVersion implements storage.Interface.
func (s *Storage) GetCurrentResourceVersion(ctx context.Context) (uint64, error) {
	snapshot, err := s.sync(ctx)
	if err != nil {
		return 0, err
	}
	return snapshot.Revision(), nil
}

// ReadinessCheck never fails: a store is loaded before it can be used.
func (s *Storage) ReadinessCheck() error { return nil }

// RequestWatchProgress serves only a watch cache, and the store needs none.
func (s *Storage) RequestWatchProgress(context.Context) error { return nil }

// EnableResourceSizeEstimation serves only priority and fairness, which is off.
func (s *Storage) EnableResourceSizeEstimation(storage.KeysFunc) error { return nil }

// CompactRevision serves only a watch cache, and the store needs none.
func (s *Storage) CompactRevision() int64 { return 0 }

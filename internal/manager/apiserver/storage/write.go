package storage

import (
	"cmp"
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apiserver/pkg/storage"

	"github.com/muster/muster/internal/manager/auth/meter"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
)

// errChanged means that a record is no longer the one that a write was worked out on.
var errChanged = errors.New("the record has changed")

// Create implements storage.Interface.
func (s *Storage) Create(ctx context.Context, key string, object, out runtime.Object, _ uint64) error {
	name, err := s.recordKey(key, false)
	if err != nil {
		return err
	}
	if object.(store.Object).GetResourceVersion() != "" {
		return storage.ErrResourceVersionSetOnCreate
	}
	err = s.swap(ctx, name, nil, object.(store.Object), out)
	if errors.Is(err, errChanged) {
		return storage.NewKeyExistsError(key, 0)
	}
	return err
}

// GuaranteedUpdate implements storage.Interface. Patching and validation, in tryUpdate, run outside the transaction.
func (s *Storage) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, ignoreNotFound bool,
	preconditions *storage.Preconditions, tryUpdate storage.UpdateFunc, _ runtime.Object,
) error {
	return s.retry(ctx, key, func(name string, before store.Object) error {
		if before == nil && !ignoreNotFound {
			return storage.NewKeyNotFoundError(key, 0)
		}
		current := s.Kind.New().(runtime.Object)
		if before != nil {
			current = clone(before)
		}
		if err := preconditions.Check(key, current); err != nil {
			return err
		}
		revision, err := s.Versioner().ObjectResourceVersion(current)
		if err != nil {
			return err
		}
		if err := meter.Of(ctx).Write(s.Store.Snapshot().Size(s.Kind, name)); err != nil {
			return err
		}
		var after runtime.Object
		if err := meter.Of(ctx).Work(ctx, func() (err error) {
			after, _, err = tryUpdate(current, storage.ResponseMeta{ResourceVersion: revision})
			return err
		}); err != nil {
			return err
		}
		return s.swap(ctx, name, before, after.(store.Object), out)
	})
}

// Delete implements storage.Interface.
func (s *Storage) Delete(ctx context.Context, key string, out runtime.Object, preconditions *storage.Preconditions,
	validate storage.ValidateObjectFunc, _ runtime.Object, _ storage.DeleteOptions,
) error {
	return s.retry(ctx, key, func(name string, before store.Object) error {
		if before == nil {
			return storage.NewKeyNotFoundError(key, 0)
		}
		current := clone(before)
		if err := preconditions.Check(key, current); err != nil {
			return err
		}
		if err := validate(ctx, current); err != nil {
			return err
		}
		return s.swap(ctx, name, before, nil, out)
	})
}

// retry calls write with the newest record, or nil, until no other write has come between.
func (s *Storage) retry(ctx context.Context, key string, write func(name string, before store.Object) error) error {
	name, err := s.recordKey(key, false)
	if err != nil {
		return err
	}
	snapshot, err := s.sync(ctx)
	if err != nil {
		return err
	}
	for {
		before := s.reader(snapshot).Get(s.Kind, name)
		// This comes before the patch is tried, whose errors would tell what the record holds.
		if err := s.mayWrite(ctx, snapshot, before); err != nil {
			return err
		}
		if err := write(name, before); !errors.Is(err, errChanged) {
			return err
		}
		snapshot = s.Store.Snapshot()
	}
}

// swap replaces before with after, either of which may be nil, and copies the outcome to out.
func (s *Storage) swap(ctx context.Context, name string, before, after store.Object, out runtime.Object) error {
	if after != nil {
		// The transaction may run after this call has given up, so it gets its own copy.
		own := clone(after)
		own.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
		after = own.(store.Object)
		after.SetSelfLink("")
	}
	var outcome store.Object
	var revision uint64
	err := s.update(store.WhenQueued(ctx, func() { route.Pass(ctx) }), func(tx *store.Tx) (err error) {
		if err := cmp.Or(s.mayWrite(ctx, tx, before), s.mayWrite(ctx, tx, after)); err != nil {
			return err
		}
		current := tx.Get(s.Kind, name)
		if before != nil {
			current = s.reader(tx).Get(s.Kind, name)
		}
		if versionOf(current) != versionOf(before) {
			return errChanged
		}
		if s.Admit != nil {
			if err := meter.Of(ctx).Admit(func() error { return s.Admit(ctx, tx, before, after) }); err != nil {
				return err
			}
		}
		implied := before != nil && tx.Get(s.Kind, name) == nil
		// Admit may have removed what implied it.
		if implied && after == nil && s.reader(tx).Get(s.Kind, name) != nil {
			return storage.NewKeyNotFoundError(s.Prefix()+"/"+name, 0)
		}
		if implied && after != nil && before.GetCreationTimestamp().Time.IsZero() {
			// Whoever deletes it later waits for its UID to go, and the implied record then returns.
			after.SetUID(uuid.NewUUID())
			after.SetCreationTimestamp(metav1.Now())
		}
		if after == nil {
			tx.Delete(s.Kind, name)
			outcome, revision = before, tx.Revision()
			return nil
		}
		outcome, err = tx.Put(s.Kind, after)
		return err
	})
	if err != nil || out == nil {
		return err
	}
	copyInto(out, outcome)
	if after == nil {
		return s.Versioner().UpdateObject(out, revision)
	}
	return nil
}

func versionOf(record store.Object) string {
	if record == nil {
		return ""
	}
	return record.GetResourceVersion()
}

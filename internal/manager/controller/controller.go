// Package controller runs control loops. Each controller lives in a package below this one, and meets the others only through records.
// It declares which kinds it reads and which it owns. The loop derives its triggers from the first, refuses any write outside the second,
// and holds it back while a restored store may be wrong.
package controller

import (
	"context"
	"time"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// Reconciler brings one key's records to where they should be. It may be cut off or run twice at any point.
type Reconciler interface {
	Declare() Declaration
	// Reconcile never runs twice at once for one key. After an error or a panic it is tried again, with backoff.
	Reconcile(ctx context.Context, key string, queue Queue) error
}

// Declaration is all that the loop knows of a controller.
type Declaration struct {
	Name string
	// Workers is how many keys are reconciled at a time; by default one. Workers that wait for a commit share it.
	Workers int
	// Reads says, for every kind that the controller reads, which keys a change to it queues.
	Reads []Input
	// Owns are the kinds that it writes. Where it owns only some fields of one, its package's comment says which. Any controller may add Events.
	Owns []*store.Kind
	// Held reports whether a restore holds the work on a key; by default, whether the site is frozen. Reconcile is then not called,
	// and a transaction that it had begun is refused. The key comes back when it is released.
	Held func(view store.View, key string) bool
	// Describe, if set, is called instead of Reconcile for a key that is held, so that a status can say why. It may write only the kinds in Describes.
	Describe  func(ctx context.Context, key string, queue Queue) error
	Describes []*store.Kind
}

// Never is Declaration.Held for a controller that a restored site needs, or that acts only on what it has heard since the restore.
func Never(store.View, string) bool { return false }

// WithItsCluster is Declaration.Held for the keys of Clusters. Any other key is held while the site is frozen.
func WithItsCluster(view store.View, key string) bool {
	return record.Held(view, record.Clusters.Get(view, key))
}

// Queue takes keys to reconcile. A key that is already waiting is not added twice.
type Queue interface {
	Add(key string)
	AddAfter(key string, delay time.Duration)
}

// Share is the keys that are this manager's to reconcile.
type Share interface {
	Holds(view store.View, key string) bool
	// Moved returns the keys that a change to a Member or a Link may have given to this manager.
	Moved(view *store.Snapshot, change store.Change) []string
}

// Everything is the Share of work that each manager does for itself.
type Everything struct{}

// Holds implements Share.
func (Everything) Holds(store.View, string) bool { return true }

// Moved implements Share.
func (Everything) Moved(*store.Snapshot, store.Change) []string { return nil }

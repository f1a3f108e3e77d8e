package rekey

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/membership"
	"github.com/muster/muster/internal/manager/membership/peer"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
)

const (
	// rereadEvery is how soon a manager at rest notices a change to its key file.
	rereadEvery = 5 * time.Second
	// forgetTimeout allows for compacting and copying a large database.
	forgetTimeout = 5 * time.Minute
	// mostReplaced keeps a transaction within what every store takes.
	mostReplaced = 8
)

// Holder does each manager's part: it follows the key file, fetches a new key into it, and renews what is on the manager's disk.
// It owns that manager's KeyHolder.
type Holder struct {
	*Manager

	// forgotten is the key before which the backend's history has been dropped.
	forgotten, problem string
}

// Declare implements controller.Reconciler.
func (h *Holder) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "key-file", Held: controller.Never,
		Reads: []controller.Input{
			controller.Wakes(record.SiteName, record.Sites.Kind, record.SiteKeys.Kind, record.KeyHolders.Kind),
			controller.Consults(record.BackupFailures.Kind),
		},
		Owns: []*store.Kind{record.KeyHolders.Kind},
	}
}

// Reconcile implements controller.Reconciler.
func (h *Holder) Reconcile(ctx context.Context, key string, queue controller.Queue) error {
	view := h.Store.Snapshot()
	state, self := stateOf(view), holderOf(view, h.Name)
	was := self
	keys, err := h.readFile()
	switch {
	case state.Stage == record.KeySpreading:
		if self.Has = ""; err == nil && keys.Find(state.Next) == nil {
			err = h.fetch(ctx, view, state.Next)
		}
		if err == nil {
			self.Has = state.Next
		}
	case err == nil && state.Resealed > 0 && self.Renewed != state.Current:
		var done bool
		if done, err = h.renew(ctx, view, state); done {
			self.Renewed = state.Current
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if self.Problem = ""; err != nil {
		self.Problem = fmt.Sprintf("%.500v", err)
	}
	if self.Problem != h.problem && err != nil {
		h.Log.Warn("this manager is not up to date with the encryption key", "error", err)
	}
	if h.problem = self.Problem; state.Stage == "" {
		queue.AddAfter(key, rereadEvery)
	} else {
		queue.AddAfter(key, lookAgain)
	}
	member := record.Members.Get(view, h.Name)
	if member == nil || record.AwaitsFormat(view, record.SiteKeyFormat) != nil {
		return nil
	}
	self.Replica = membership.Replica(member)
	if was.ResourceVersion != "" && self.Replica == was.Replica && self.Has == was.Has && self.Renewed == was.Renewed && self.Problem == was.Problem {
		return nil
	}
	return h.Store.Update(ctx, func(tx *store.Tx) error {
		// A change to either is noticed, and judged anew.
		if record.Members.Get(tx, h.Name) == nil || stateOf(tx).Next != state.Next {
			return nil
		}
		dropReplaced(tx, self)
		own := self
		return record.KeyHolders.Put(tx, &own)
	})
}

// dropReplaced forgets the managers whose place this one has taken under another name.
func dropReplaced(tx *store.Tx, self record.KeyHolder) {
	var replaced []string
	for other := range record.KeyHolders.All(tx) {
		if self.Replica != "" && other.Replica == self.Replica && record.Members.Get(tx, other.Name) == nil {
			replaced = append(replaced, other.Name)
		}
	}
	for _, name := range replaced[:min(len(replaced), mostReplaced)] {
		record.KeyHolders.Delete(tx, name)
	}
}

func (h *Holder) fetch(ctx context.Context, view store.View, id string) error {
	if !h.File.Own {
		return fmt.Errorf("%s lacks it, and is not the manager's own file; add the last line of a manager's file that has it. No restart is needed", h.File.Path)
	}
	failure := errors.New("no running manager has it. Start one that does; if there is none, run `muster rotate encryption-key` again")
	for _, other := range h.Peers.Others() {
		if holderOf(view, other.Name).Has != id {
			continue
		}
		asking, cancel := context.WithTimeout(ctx, patience)
		key, err := peer.Post[keyring.Ring](asking, h.Peers, other, NextKeyPath, route.None{})
		cancel()
		switch {
		case err != nil:
			failure = err
		case len(*key) != keyring.KeySize || key.ID() != id:
			failure = fmt.Errorf("manager %s gave another key", other.Name)
		default:
			if err := h.File.add(*key); err != nil {
				// The whole error names a temporary file, and would be news each time.
				return fmt.Errorf("cannot add it to %s: %w", h.File.Path, rootCause(err))
			}
			return h.Store.AddKeys(*key)
		}
	}
	return failure
}

func rootCause(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

// renew reports whether the backend has dropped its history, and this manager has a backup under the new key alone.
func (h *Holder) renew(ctx context.Context, view store.View, state record.SiteKey) (bool, error) {
	if backend, can := h.Backend.(kv.Forgetter); can && !h.KeepsHistory && h.forgotten != state.Current {
		// A member of the embedded store pauses while it copies its database, so they go one at a time.
		for member := range record.Members.All(view) {
			if member.Name < h.Name && holderOf(view, member.Name).Renewed != state.Current {
				return false, nil
			}
		}
		forgetting, cancel := context.WithTimeout(ctx, forgetTimeout)
		defer cancel()
		if err := backend.Forget(forgetting); err != nil {
			return false, fmt.Errorf("cannot compact etcd's history: %w. For an external etcd, compact it yourself and give the managers --store-history 0", err)
		}
		h.forgotten = state.Current
	}
	if failure := record.BackupFailures.Get(view, h.Name); failure != nil {
		return false, errors.New("cannot keep a backup: " + failure.Cause)
	}
	kept, err := h.Backups.List()
	return kept.Of(backup.SeriesOf(view), time.Now()).Newest().Revision >= state.Resealed, err
}

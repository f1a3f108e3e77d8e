// Package rekey replaces the site's encryption key while the site runs.
//
// The new key goes into one manager's key file first, and from there to the others' over their own connections. The store
// learns only its ID. Once every file has it, one commit makes it the key that seals. The files keep the earlier keys,
// so whatever is cut off, and whatever was sealed before, still opens.
package rekey

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/backup/escrow"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/membership/peer"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

const (
	// lookAgain is the time between two looks at what no record tells, while a replacement is under way.
	lookAgain = 500 * time.Millisecond
	// patience bounds a question to the backend, a manager or a host.
	patience = 10 * time.Second
)

// Manager is what one manager has to work with.
type Manager struct {
	Name    string
	Store   *store.Store
	Backend kv.Backend
	// KeepsHistory is true if the backend's history is not the manager's to drop.
	KeepsHistory bool
	File         *File
	Backups      backup.Dir
	Peers        *peer.Client
	Call         escrow.Caller
	Log          *slog.Logger
}

// File is a manager's key file.
type File struct {
	Path string
	// Own is true if the file is the manager's to change. Any other may be a read-only mount, or be written anew from a vault
	// at the next boot, which would lose a key that only it had.
	Own bool

	adding sync.Mutex
}

// add puts a key on the last line.
func (f *File) add(key keyring.Ring) error {
	f.adding.Lock()
	defer f.adding.Unlock()
	keys, err := keyring.Read(f.Path)
	if err != nil {
		return err
	}
	return keys.With(key).Write(f.Path)
}

// readFile fails unless the file has the key in use. The store can then open with all that it has.
func (m *Manager) readFile() (keyring.Ring, error) {
	keys, err := keyring.Read(m.File.Path)
	if err == nil {
		err = m.Store.AddKeys(keys)
	}
	if err != nil {
		return nil, err
	}
	if current := m.Store.Keys().ID(); keys.Find(current) == nil {
		return nil, fmt.Errorf("%s lacks the key in use, %s, without which the manager cannot start again; put that line back, above any newer key", m.File.Path, current)
	}
	return keys, nil
}

// managers returns, in order, the names of all that may run on the store, whether they do now or not.
func (m *Manager) managers(ctx context.Context, view store.View) (names []string, err error) {
	for member := range record.Members.All(view) {
		names = append(names, member.Name)
	}
	if group, embedded := m.Backend.(kv.Group); embedded {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		members, err := group.Members(ctx)
		if err != nil {
			return nil, err
		}
		for _, member := range members {
			// One that is still joining has no name yet.
			names = append(names, cmp.Or(member.Name, member.Address))
		}
	} else {
		for holder := range record.KeyHolders.All(view) {
			names = append(names, holder.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// holderOf returns a copy of a manager's KeyHolder, which is blank if it has none.
func holderOf(view store.View, name string) record.KeyHolder {
	if holder := record.KeyHolders.Get(view, name); holder != nil {
		return *holder
	}
	return record.KeyHolder{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

// stateOf returns a copy of the SiteKey, which is blank until the first replacement.
func stateOf(view store.View) record.SiteKey {
	if state := record.SiteKeys.Get(view, record.SiteName); state != nil {
		return *state
	}
	return record.SiteKey{ObjectMeta: metav1.ObjectMeta{Name: record.SiteName}}
}

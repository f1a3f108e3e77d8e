package rekey

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/membership/peer"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// NextKeyPath gives other managers the key that is being spread.
const NextKeyPath = peer.Prefix + "next-key"

// Status serves the state of the key.
func (m *Manager) Status(r *http.Request, _ route.None) (api.EncryptionKeyStatus, error) {
	return m.status(r.Context())
}

func (m *Manager) status(ctx context.Context) (api.EncryptionKeyStatus, error) {
	view, err := m.Store.Sync(ctx)
	if err != nil {
		return api.EncryptionKeyStatus{}, err
	}
	state := stateOf(view)
	return api.EncryptionKeyStatus{
		Key: cmp.Or(state.Current, m.Store.Keys().ID()), Next: state.Next, Retired: state.Retired,
		Replacing: state.Stage != "", Waiting: state.Waiting, Left: state.Left, File: m.File.Path,
	}, nil
}

// GiveNext gives no key that is in use: once it is, a stolen certificate cannot ask for it here.
func (m *Manager) GiveNext(r *http.Request, _ route.None) (keyring.Ring, error) {
	view, err := m.Store.Sync(r.Context())
	if err != nil {
		return nil, err
	}
	if key := m.Store.Keys().Find(stateOf(view).Next); key != nil {
		return key, nil
	}
	return nil, route.Errorf(http.StatusNotFound, "manager %s has no key to spread", m.Name)
}

func (m *Manager) Start(r *http.Request, request api.EncryptionKeyRequest) (none api.EncryptionKeyStatus, err error) {
	ctx := r.Context()
	for _, name := range request.Without {
		if err := m.Store.Update(ctx, func(tx *store.Tx) error { return m.giveUp(tx, name) }); err != nil {
			return none, err
		}
	}
	view, err := m.Store.Sync(ctx)
	if err != nil {
		return none, err
	}
	if err := record.AwaitsFormat(view, record.SiteKeyFormat); err != nil {
		return none, route.Errorf(http.StatusConflict, "the encryption key cannot be replaced yet: %v", err)
	}
	if record.Frozen(view) {
		return none, route.Errorf(http.StatusConflict, "the site was restored, and takes no backup under a new key until it is resumed; see `muster restore review`")
	}
	if hosts := record.MayHoldLaterRecords(view); len(hosts) > 0 {
		return none, route.Errorf(http.StatusConflict, "the site was restored, and %s may keep later Secrets than the store's, which a new key would make look older. "+
			"First accept those hosts or their clusters, as `muster restore review` says", text.List(hosts))
	}
	managers, err := m.managers(ctx, view)
	if err != nil {
		return none, err
	}
	// A new key has sealed nothing yet. If it has gone with the only manager that had it, another takes its place.
	seen := stateOf(view)
	isLost := seen.Stage == record.KeySpreading && !slices.ContainsFunc(managers, func(name string) bool { return holderOf(view, name).Has == seen.Next })
	if seen.Stage != "" && !isLost {
		return m.status(ctx)
	}
	current := cmp.Or(seen.Current, m.Store.Keys().ID())
	next, err := m.nextKey(append(slices.Clone(seen.Retired), current))
	if err != nil {
		return none, err
	}
	err = m.Store.Update(ctx, func(tx *store.Tx) error {
		state, self := stateOf(tx), holderOf(tx, m.Name)
		if state.Stage != seen.Stage || state.Current != seen.Current || state.Next != seen.Next {
			// Another request was faster, and this one follows it.
			return nil
		}
		state.Current, state.Next, state.Stage, state.Waiting, state.Left = current, next, record.KeySpreading, nil, ""
		self.Has = next
		return cmp.Or(record.SiteKeys.Put(tx, &state), record.KeyHolders.Put(tx, &self))
	})
	if err != nil {
		return none, err
	}
	return m.status(ctx)
}

// nextKey returns the ID of a key that is on this manager's disk, and is none of those that were used.
func (m *Manager) nextKey(used []string) (string, error) {
	refuse := func(err error) (string, error) {
		return "", route.Errorf(http.StatusConflict, "manager %s: %v", m.Name, err)
	}
	keys, err := m.readFile()
	switch {
	case err != nil:
		return refuse(err)
	case m.File.Own:
		// A key that an earlier attempt left in the file may have leaked with it.
		keys = keyring.New()
		if err := m.File.add(keys); err != nil {
			return refuse(fmt.Errorf("cannot add a key to its file: %w", err))
		}
	case slices.Contains(used, keys.ID()):
		return refuse(fmt.Errorf("%s is not the manager's own file, so the new key is yours to add, and the last line has none. "+
			"Run `openssl rand -base64 32 >>encryption.key` on your copy, keeping the lines that it has, give every manager that file, and run this again. "+
			"No manager needs a restart; a Kubernetes Secret may take a minute to reach its pods", m.File.Path))
	}
	return keys.ID(), m.Store.AddKeys(keys)
}

// giveUp forgets a stopped manager of an external store.
func (m *Manager) giveUp(tx *store.Tx, name string) error {
	if _, embedded := m.Backend.(kv.Group); embedded {
		return route.Errorf(http.StatusConflict, "the store is embedded, so a manager that will not return must leave it: run `muster member remove %.63q`", name)
	}
	if record.Members.Get(tx, name) != nil {
		return route.Errorf(http.StatusConflict, "manager %q is running, and could not go on without the new key; stop it first", name)
	}
	if record.KeyHolders.Get(tx, name) == nil {
		var stopped []string
		for holder := range record.KeyHolders.All(tx) {
			if record.Members.Get(tx, holder.Name) == nil {
				stopped = append(stopped, holder.Name)
			}
		}
		return route.Errorf(http.StatusNotFound, "no manager %.63q is waited for, so leave it out of --without; those that are stopped are: %s", name, cmp.Or(text.List(stopped), "none"))
	}
	record.KeyHolders.Delete(tx, name)
	return nil
}

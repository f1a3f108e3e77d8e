package manager

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// keyProofKey is the first key that a site writes. Whoever creates it has chosen the site's encryption key.
const keyProofKey = "site/key-proof-1"

// KeyFileName is the encryption key's file in a data directory.
const KeyFileName = "encryption.key"

const howToGetKey = "give this manager --join and --token, or a copy of another's encryption.key as --encryption-key-file"

// openStore opens the store under the site's encryption key. A key is made only for a store that is empty,
// and an empty store is left untouched if the directory has served a site.
func (d *DataDir) openStore(ctx context.Context, backend kv.Backend, options store.Options) (*store.Store, error) {
	err := d.mayOpen(ctx, backend)
	if err != nil {
		return nil, err
	}
	keys, err := ReadKey(d.KeyFile)
	if errors.Is(err, fs.ErrNotExist) {
		keys, err = d.foundSite(ctx, backend)
	} else if err == nil {
		err = proveKey(ctx, backend, keys.Newest(), true)
	}
	// A key that opens the site's CA is the site's, and the proof is damaged, or is of a key that has been replaced.
	unproven := errors.Is(err, store.ErrWrongKey)
	var records *store.Store
	if options.Key = keys; err == nil || unproven {
		records, err = store.Open(ctx, backend, options)
	}
	if err == nil && unproven && record.Sites.Get(records.Snapshot(), record.SiteName) == nil {
		records.Close()
		err = store.ErrWrongKey
	}
	return records, d.withWayToKey(err)
}

func (d *DataDir) withWayToKey(err error) error {
	if errors.Is(err, store.ErrWrongKey) {
		return fmt.Errorf("%w; put the site's key at %s, as a copy of the key file of a manager that runs", err, d.KeyFile)
	}
	return err
}

// ownsKeyFile reports whether the key file is the one in the data directory, and no link to another.
func (d *DataDir) ownsKeyFile() bool {
	own, absent := os.Lstat(filepath.Join(d.path, KeyFileName))
	used, err := os.Stat(d.KeyFile)
	return absent == nil && err == nil && os.SameFile(own, used)
}

// foundSite keeps its candidate on disk before it offers it, so that no crash leaves a store with a key that nobody has.
func (d *DataDir) foundSite(ctx context.Context, backend kv.Backend) (keyring.Ring, error) {
	candidate := filepath.Join(d.path, KeyFileName+".candidate")
	key, err := ReadKey(candidate)
	if errors.Is(err, fs.ErrNotExist) {
		key = keyring.New()
		err = key.Write(candidate)
	}
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Dir(d.KeyFile)); err != nil {
		return nil, fmt.Errorf("the encryption key: %w; check --encryption-key-file", err)
	}
	if err := proveKey(ctx, backend, key, false); errors.Is(err, store.ErrWrongKey) {
		return nil, errors.Join(fmt.Errorf("the store already has an encryption key, and %s does not exist; %s", d.KeyFile, howToGetKey), os.Remove(candidate))
	} else if err != nil {
		return nil, err
	}
	if err := key.Write(d.KeyFile); err != nil {
		return nil, err
	}
	return key, os.Remove(candidate)
}

// proveKey makes key the site's if the store is empty, and otherwise returns store.ErrWrongKey if it is not.
// A store may have records and no proof; a key that was given is then judged by whether they open.
func proveKey(ctx context.Context, backend kv.Backend, key []byte, given bool) error {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(keyProofKey))
	proof := mac.Sum(nil)
	for attempt := 1; ; attempt++ {
		keys, err := backend.Keys(ctx, "")
		if err != nil {
			return fmt.Errorf("reading the store: %w", err)
		}
		if len(keys) > 0 {
			break
		}
		// The next round finds out what became of this commit.
		_, err = backend.Commit(ctx, kv.Txn{Guard: keyProofKey, Ops: []kv.Op{{Key: keyProofKey, Value: proof}}})
		if err != nil && attempt == 5 {
			return fmt.Errorf("writing to the store: %w", err)
		}
	}
	stored, err := backend.Get(ctx, keyProofKey)
	switch {
	case err != nil:
		return fmt.Errorf("reading the store: %w", err)
	case hmac.Equal(stored.Value, proof), stored.Version == 0 && given:
		return nil
	}
	return store.ErrWrongKey
}

// HasKey reports whether the key file exists.
func (d *DataDir) HasKey() bool {
	_, err := os.Stat(d.KeyFile)
	return !errors.Is(err, fs.ErrNotExist)
}

// KeepKey saves the keys that came with a join. It adds them to a file that has the site's earlier keys, and overwrites no other.
func (d *DataDir) KeepKey(keys keyring.Ring) error {
	if !keys.IsValid() {
		return errors.New("the site gave no encryption key; check --join")
	}
	if !d.HasKey() {
		return keys.Write(d.KeyFile)
	}
	own, err := ReadKey(d.KeyFile)
	switch all := own.With(keys); {
	case err != nil || own.Find(keys.ID()) != nil:
		return err
	case len(all) == len(own)+len(keys):
		return fmt.Errorf("%s is not the encryption key of the site to join; move it away, or check --join", d.KeyFile)
	case !d.ownsKeyFile():
		return fmt.Errorf("%s lacks the site's newest encryption key, %s; replace it with a copy of another manager's", d.KeyFile, keys.ID())
	default:
		return all.Write(d.KeyFile)
	}
}

// ReadKey reads a file with a site's encryption keys.
func ReadKey(path string) (keyring.Ring, error) { return keyring.Read(path) }

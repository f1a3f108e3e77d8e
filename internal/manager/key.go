package manager

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/muster/muster/internal/atomicfile"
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
	if d.key, err = ReadKey(d.KeyFile); errors.Is(err, fs.ErrNotExist) {
		d.key, err = d.foundSite(ctx, backend)
	} else if err == nil {
		err = proveKey(ctx, backend, d.key, true)
	}
	// A key that opens the site's authority is the site's, and it is the proof that is damaged.
	unproven := errors.Is(err, store.ErrWrongKey)
	var records *store.Store
	if options.Key = d.key; err == nil || unproven {
		records, err = store.Open(ctx, backend, options)
	}
	if err == nil && unproven && record.Sites.Get(records.Snapshot(), record.SiteName) == nil {
		records.Close()
		err = store.ErrWrongKey
	}
	if errors.Is(err, store.ErrWrongKey) {
		return nil, fmt.Errorf("%w; put the site's key at %s", err, d.KeyFile)
	}
	return records, err
}

// foundSite keeps its candidate on disk before it offers it, so that no crash leaves a store with a key that nobody has.
func (d *DataDir) foundSite(ctx context.Context, backend kv.Backend) ([]byte, error) {
	candidate := filepath.Join(d.path, KeyFileName+".candidate")
	key, err := ReadKey(candidate)
	if errors.Is(err, fs.ErrNotExist) {
		key = make([]byte, store.KeySize)
		_, _ = rand.Read(key)
		err = writeKey(candidate, key)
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
	if err := writeKey(d.KeyFile, key); err != nil {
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

// KeepKey saves the key that came with a join. It overwrites no other.
func (d *DataDir) KeepKey(key []byte) error {
	if !d.HasKey() {
		return writeKey(d.KeyFile, key)
	}
	own, err := ReadKey(d.KeyFile)
	if err == nil && !bytes.Equal(own, key) {
		return fmt.Errorf("%s is not the encryption key of the site to join; move it away, or check --join", d.KeyFile)
	}
	return err
}

// ReadKey reads a file with an encryption key.
func ReadKey(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("the encryption key: %w", err)
	}
	defer file.Close()
	encoded, err := io.ReadAll(io.LimitReader(file, 1024))
	if err != nil {
		return nil, fmt.Errorf("the encryption key: %w", err)
	}
	key, err := base64.StdEncoding.DecodeString(string(bytes.TrimSpace(encoded)))
	if err != nil || len(key) != store.KeySize {
		return nil, fmt.Errorf("%s is not an encryption key, which is %d bytes in base64, as from `openssl rand -base64 %[2]d`", path, store.KeySize)
	}
	return key, nil
}

func writeKey(path string, key []byte) error {
	return atomicfile.Write(path, []byte(base64.StdEncoding.EncodeToString(key)+"\n"), 0o600)
}

// Package keyring holds the symmetric keys that a site has had, and reads and writes their file.
package keyring

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/muster/muster/internal/durable"
)

// KeySize is the length of one key.
const KeySize = 32

// maxFileBytes has room for a new key each day for sixty years.
const maxFileBytes = 1 << 20

// Ring is keys of KeySize bytes, one after another, the newest last. So one key alone is a Ring too. No method changes a Ring.
type Ring []byte

// New returns one random key.
func New() Ring {
	key := make(Ring, KeySize)
	_, _ = rand.Read(key)
	return key
}

// IsValid reports whether the Ring is one whole key or more.
func (r Ring) IsValid() bool { return len(r) > 0 && len(r)%KeySize == 0 }

// Keys returns each key, the newest first.
func (r Ring) Keys() []Ring {
	keys := slices.Collect(slices.Chunk(r, KeySize))
	slices.Reverse(keys)
	return keys
}

// Newest returns the last key.
func (r Ring) Newest() Ring { return r[max(0, len(r)-KeySize):] }

// ID names the newest key, and gives nothing of it away. Backups and their copies store it.
func (r Ring) ID() string {
	mac := hmac.New(sha256.New, r.Newest())
	mac.Write([]byte("muster-backup\x00key id"))
	return fmt.Sprintf("%.6x", mac.Sum(nil))
}

// IDs names each key, the newest first.
func (r Ring) IDs() (ids []string) {
	for _, key := range r.Keys() {
		ids = append(ids, key.ID())
	}
	return ids
}

// Find returns the key with an ID, or nil.
func (r Ring) Find(id string) Ring {
	for _, key := range r.Keys() {
		if key.ID() == id {
			return key
		}
	}
	return nil
}

// With returns the keys of both Rings, each once, with those of newer last.
func (r Ring) With(newer Ring) (both Ring) {
	all := slices.Collect(slices.Chunk(slices.Concat(r, newer), KeySize))
	for i, key := range all {
		if !slices.ContainsFunc(all[i+1:], func(later Ring) bool { return bytes.Equal(key, later) }) {
			both = append(both, key...)
		}
	}
	return both
}

// Derive returns the key that the newest gives for one purpose.
func (r Ring) Derive(purpose string) Ring {
	// It fails only for a length that SHA-256 cannot give.
	derived, _ := hkdf.Key(sha256.New, r.Newest(), nil, purpose, KeySize)
	return derived
}

// AEAD returns AES-GCM under the newest key, with a random nonce in each message.
func (r Ring) AEAD() (cipher.AEAD, error) {
	block, err := aes.NewCipher(r.Newest())
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// Read reads a key file: a key in base64 on each line, the newest last. Lines that are empty or start with # do not count.
func Read(path string) (ring Ring, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("the encryption key: %w", err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("the encryption key: %w", err)
	}
	refusal := fmt.Errorf("%s is not an encryption key, which is %d bytes in base64, as from `openssl rand -base64 %[2]d`", path, KeySize)
	if len(content) > maxFileBytes {
		return nil, refusal
	}
	// The decoder passes over line ends, so a single key may be wrapped.
	if key, err := base64.StdEncoding.DecodeString(string(bytes.TrimSpace(content))); err == nil && len(key) == KeySize {
		return key, nil
	}
	for i, line := range bytes.Split(content, []byte("\n")) {
		if line = bytes.TrimSpace(line); len(line) == 0 || line[0] == '#' {
			continue
		}
		key, err := base64.StdEncoding.DecodeString(string(line))
		if err != nil || len(key) != KeySize {
			return nil, fmt.Errorf("line %d of %w", i+1, refusal)
		}
		ring = append(ring, key...)
	}
	if ring == nil {
		return nil, refusal
	}
	return ring, nil
}

// Write makes or replaces a key file.
func (r Ring) Write(path string) error {
	var content []byte
	for key := range slices.Chunk(r, KeySize) {
		content = append(base64.StdEncoding.AppendEncode(content, key), '\n')
	}
	return durable.Write(path, content, 0o600)
}

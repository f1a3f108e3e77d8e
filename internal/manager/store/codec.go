package store

import (
	"bytes"
	"compress/flate"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// A stored record is its revision (8 bytes, big endian), one byte of flags, and its JSON,
// first deflated and then sealed with AES-GCM where the flags say so.
const (
	flagDeflated = 1 << iota
	flagSealed

	recordHeader = 9
	deflateAbove = 16 << 10
)

// KeySize is the length of the key that seals records.
const KeySize = 32

// ErrWrongKey means that the store's records were sealed under another key.
var ErrWrongKey = errors.New("the encryption key is not the one that this store was written with")

type codec struct {
	kinds  map[string]*Kind
	sealer cipher.AEAD
}

func newCodec(kinds []*Kind, key []byte) (*codec, error) {
	if len(key) != KeySize {
		return nil, fmt.Errorf("the encryption key has %d bytes, not %d", len(key), KeySize)
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	c := &codec{kinds: map[string]*Kind{}}
	for _, kind := range kinds {
		c.kinds[kind.Name] = kind
	}
	c.sealer, err = cipher.NewGCMWithRandomNonce(block)
	return c, err
}

func pathOf(kind *Kind, key string) string { return kind.Name + "/" + key }

func digestOf(plain []byte) [16]byte {
	sum := sha256.Sum256(plain)
	return [16]byte(sum[:16])
}

func (c *codec) pack(kind *Kind, key string, revision uint64, body []byte) []byte {
	var flags byte
	if len(body) > deflateAbove {
		// Neither a valid level nor a bytes.Buffer can fail.
		var deflated bytes.Buffer
		writer, _ := flate.NewWriter(&deflated, flate.BestSpeed)
		_, _ = writer.Write(body)
		_ = writer.Close()
		body, flags = deflated.Bytes(), flags|flagDeflated
	}
	if kind.Sealed {
		body, flags = c.sealer.Seal(nil, nil, body, []byte(pathOf(kind, key))), flags|flagSealed
	}
	packed := binary.BigEndian.AppendUint64(make([]byte, 0, recordHeader+len(body)), revision)
	return append(append(packed, flags), body...)
}

// unpack reads a stored record. An empty value gives an item without an object, which is a deletion.
func (c *codec) unpack(path string, value []byte) (*item, error) {
	name, key, _ := strings.Cut(path, "/")
	kind := c.kinds[name]
	switch {
	case kind == nil:
		return nil, fmt.Errorf("record %s is of a kind that this Muster does not know; run the version that wrote it", path)
	case len(value) == 0:
		return &item{kind: kind, key: key}, nil
	case len(value) < recordHeader:
		return nil, fmt.Errorf("record %s is cut short", path)
	}
	revision, flags, body := binary.BigEndian.Uint64(value), value[recordHeader-1], value[recordHeader:]
	var err error
	if flags&flagSealed != 0 {
		if body, err = c.sealer.Open(nil, nil, body, []byte(path)); err != nil {
			return nil, fmt.Errorf("record %s: %w", path, ErrWrongKey)
		}
	}
	if flags&flagDeflated != 0 {
		if body, err = io.ReadAll(flate.NewReader(bytes.NewReader(body))); err != nil {
			return nil, fmt.Errorf("record %s: %w", path, err)
		}
	}
	return newItem(kind, key, revision, body)
}

func newItem(kind *Kind, key string, revision uint64, plain []byte) (*item, error) {
	object := kind.New()
	if err := json.Unmarshal(plain, object); err != nil {
		return nil, fmt.Errorf("record %s: %w", pathOf(kind, key), err)
	}
	object.SetResourceVersion(strconv.FormatUint(revision, 10))
	return &item{kind: kind, key: key, object: object, digest: digestOf(plain)}, nil
}

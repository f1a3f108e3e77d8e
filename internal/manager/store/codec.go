package store

import (
	"bytes"
	"compress/flate"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strconv"
	"strings"

	strictjson "sigs.k8s.io/json"

	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/kv"
)

// A stored record is its revision (8 bytes, big endian), one byte of flags, its CRC-32C (4 bytes), and its JSON,
// first deflated and then sealed with AES-GCM. The checksum, deflating and sealing are there where the flags say so.
const (
	flagDeflated = 1 << iota
	flagSealed
	flagChecksum

	recordHeader = 9
	deflateAbove = 16 << 10
)

// KeySize is the length of the key that seals records.
const KeySize = keyring.KeySize

// ErrWrongKey means that the store's records were sealed under another key.
var ErrWrongKey = errors.New("the encryption key is not the one that this store was written with")

type codec struct {
	kinds map[string]*Kind
	sealers
}

func newCodec(kinds []*Kind, keys keyring.Ring) (*codec, error) {
	c := &codec{kinds: map[string]*Kind{}}
	for _, kind := range kinds {
		c.kinds[kind.Name] = kind
		if _, names := kind.New().(KeyNamer); names {
			c.namer = kind
		}
	}
	return c, c.add(keys)
}

func pathOf(kind *Kind, key string) string { return kind.Name + "/" + key }

func digestOf(plain []byte) [16]byte {
	sum := sha256.Sum256(plain)
	return [16]byte(sum[:16])
}

// pack returns a record's stored value at the transaction's next revision.
func (tx *Tx) pack(kind *Kind, key string, plain []byte) []byte {
	var with *sealer
	if kind.Sealed {
		var err error
		if with, err = tx.codec.current(tx); err != nil {
			tx.failed = err
			return nil
		}
	}
	return pack(pathOf(kind, key), with, tx.format, tx.revision+1, plain)
}

func pack(path string, with *sealer, format int, revision uint64, body []byte) []byte {
	var flags byte
	if len(body) > deflateAbove {
		// Neither a valid level nor a bytes.Buffer can fail.
		var deflated bytes.Buffer
		writer, _ := flate.NewWriter(&deflated, flate.BestSpeed)
		_, _ = writer.Write(body)
		_ = writer.Close()
		body, flags = deflated.Bytes(), flags|flagDeflated
	}
	if with != nil {
		body, flags = with.Seal(nil, nil, body, []byte(path)), flags|flagSealed
	}
	packed := binary.BigEndian.AppendUint64(make([]byte, 0, recordHeader+crc32.Size+len(body)), revision)
	if format < checksumsSince {
		return append(append(packed, flags), body...)
	}
	packed = append(append(packed, flags|flagChecksum, 0, 0, 0, 0), body...)
	binary.BigEndian.PutUint32(packed[recordHeader:], checksumOf(path, packed))
	return packed
}

// unpack reads a stored record. An empty value gives an item without an object, which is a deletion.
func (c *codec) unpack(path string, value []byte) (*item, error) {
	name, key, _ := strings.Cut(path, "/")
	kind := c.kinds[name]
	sum, err := verify(path, value)
	switch {
	case err != nil && len(value) > 0:
		return nil, err
	case kind == nil:
		return nil, fmt.Errorf("record %s is of a kind that this Muster does not know; run the version that wrote it", path)
	case len(value) == 0:
		return &item{kind: kind, key: key}, nil
	}
	revision, flags, body := binary.BigEndian.Uint64(value), value[recordHeader-1], bodyOf(value)
	if flags&flagSealed != 0 {
		var with *sealer
		if body, with, err = c.open(path, body); err != nil {
			return nil, err
		}
		c.inUse.Store(with)
	}
	if flags&flagDeflated != 0 {
		if body, err = io.ReadAll(flate.NewReader(bytes.NewReader(body))); err != nil {
			return nil, kv.Damagef("record %s: %w", path, err)
		}
	}
	read, err := readItem(kind, key, revision, body)
	switch {
	case err == nil:
		read.checksum, read.guarded, read.packed = sum, hasChecksum(value), len(value)
	case !hasChecksum(value):
		err = kv.Damagef("%w", err)
	}
	return read, err
}

// readItem is newItem for JSON that another build may have written.
func readItem(kind *Kind, key string, revision uint64, plain []byte) (*item, error) {
	object := kind.New()
	unknown, err := strictjson.UnmarshalStrict(plain, object, strictjson.DisallowUnknownFields)
	if err != nil {
		return nil, fmt.Errorf("record %s: %w", pathOf(kind, key), err)
	}
	read := itemOf(kind, key, revision, object, plain)
	if len(unknown) == 0 {
		return read, nil
	}
	own, err := encodeShared(object)
	read.digest, read.stored = digestOf(own), bytes.Clone(plain)
	return read, err
}

func newItem(kind *Kind, key string, revision uint64, plain []byte) (*item, error) {
	object := kind.New()
	if err := json.Unmarshal(plain, object); err != nil {
		return nil, fmt.Errorf("record %s: %w", pathOf(kind, key), err)
	}
	return itemOf(kind, key, revision, object, plain), nil
}

func itemOf(kind *Kind, key string, revision uint64, object Object, plain []byte) *item {
	object.SetResourceVersion(strconv.FormatUint(revision, 10))
	return &item{kind: kind, key: key, object: object, digest: digestOf(plain), size: weigh(plain)}
}

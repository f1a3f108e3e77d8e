package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"hash/maphash"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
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

// digest tells JSON texts apart. Its seeds never leave the process, so nobody can aim at a collision.
type digest [2]uint64

var digestSeeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func digestOf(plain []byte) digest {
	return digest{maphash.Bytes(digestSeeds[0], plain), maphash.Bytes(digestSeeds[1], plain)}
}

// pack returns a record's stored value, which is complete once it is stamped.
func pack(path string, with *sealer, format int, body []byte) []byte {
	var flags byte
	if len(body) > deflateAbove {
		deflated := borrowBuffer()
		defer returnBuffer(deflated)
		deflate(deflated, body)
		body, flags = deflated.Bytes(), flags|flagDeflated
	}
	if with != nil {
		body, flags = with.Seal(nil, nil, body, []byte(path)), flags|flagSealed
	}
	header := recordHeader
	if format >= checksumsSince {
		header, flags = header+crc32.Size, flags|flagChecksum
	}
	packed := append(make([]byte, header, header+len(body)), body...)
	packed[recordHeader-1] = flags
	return packed
}

// stamp gives a stored value its revision, and returns its checksum.
func stamp(path string, value []byte, revision uint64) uint32 {
	binary.BigEndian.PutUint64(value, revision)
	sum := checksumOf(path, value)
	if hasChecksum(value) {
		binary.BigEndian.PutUint32(value[recordHeader:], sum)
	}
	return sum
}

func setRevision(object Object, revision uint64) {
	object.SetResourceVersion(strconv.FormatUint(revision, 10))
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
		inflated := borrowBuffer()
		defer returnBuffer(inflated)
		if err := inflate(inflated, body); err != nil {
			return nil, kv.Damagef("record %s: %w", path, err)
		}
		body = inflated.Bytes()
	}
	read, err := decode(kind, key, body)
	switch {
	case err == nil:
		setRevision(read.object, revision)
		read.checksum, read.guarded, read.packed = sum, hasChecksum(value), len(value)
	case !hasChecksum(value):
		err = kv.Damagef("%w", err)
	}
	return read, err
}

// quickly makes the decoder of encoding/json/v2 read as encoding/json does, in half the time and with repeated strings shared.
var quickly = json.JoinOptions(jsonv1.DefaultOptionsV1(),
	jsonv1.ReportErrorsWithLegacySemantics(false), json.MatchCaseInsensitiveNames(false), json.RejectUnknownMembers(true))

// decode reads a record's JSON, which another build may have written. The item keeps no part of plain.
func decode(kind *Kind, key string, plain []byte) (*item, error) {
	read := &item{kind: kind, key: key, object: kind.New(), digest: digestOf(plain), size: SizeOfJSON(plain)}
	if json.Unmarshal(plain, read.object, quickly) == nil {
		return read, nil
	}
	read.object = kind.New()
	unknown, err := strictjson.UnmarshalStrict(plain, read.object, strictjson.DisallowUnknownFields)
	if err != nil {
		return nil, fmt.Errorf("record %s: %w", pathOf(kind, key), err)
	}
	if len(unknown) == 0 {
		return read, nil
	}
	own, err := encodeShared(read.object)
	read.digest, read.stored = digestOf(own), bytes.Clone(plain)
	return read, err
}

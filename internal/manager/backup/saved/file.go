package saved

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/muster/muster/internal/keyring"
)

const (
	// A gzip header's extra field holds subfields, each with an ID of two bytes and a length of two.
	morePart, lastPart = "Mm", "Ml"
	subfieldHeadBytes  = 4
	partBytes          = 60 << 10
)

var errNoHead = errors.New("the file does not begin with a saved Cluster")

// members are kept because each has most of a megabyte of tables.
var members = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// Seal returns the head of a snapshot's file, and the new key that opens it. Tenants may download the file, and never get the key.
func (c *Cluster) Seal() (head, key []byte, err error) {
	plain, err := json.Marshal(c)
	if err != nil {
		return nil, nil, err
	}
	key = keyring.New()
	sealer, err := newSealer(key)
	if err != nil {
		return nil, nil, err
	}
	var file bytes.Buffer
	member := members.Get().(*gzip.Writer)
	defer members.Put(member)
	parts := slices.Collect(slices.Chunk(sealer.Seal(nil, nil, plain, nil), partBytes))
	for i, part := range parts {
		id := morePart
		if i == len(parts)-1 {
			id = lastPart
		}
		member.Reset(&file)
		member.Extra = append(binary.LittleEndian.AppendUint16([]byte(id), uint16(len(part))), part...)
		if err := member.Close(); err != nil {
			return nil, nil, err
		}
	}
	return file.Bytes(), key, nil
}

// Open reads the head of a snapshot's file.
func Open(file io.Reader, key []byte) (*Cluster, error) {
	sealer, err := newSealer(key)
	if err != nil {
		return nil, err
	}
	sealed, err := readParts(bufio.NewReader(file))
	if err != nil {
		return nil, err
	}
	plain, err := sealer.Open(nil, nil, sealed, nil)
	if err != nil {
		return nil, fmt.Errorf("the saved Cluster is damaged: %w", err)
	}
	c := &Cluster{}
	if err := json.Unmarshal(plain, c); err != nil || c.Cluster == nil {
		return nil, errNoHead
	}
	return c, nil
}

func readParts(file *bufio.Reader) (sealed []byte, err error) {
	var member gzip.Reader
	for id := morePart; id != lastPart; {
		if err := member.Reset(file); err != nil {
			return nil, fmt.Errorf("%w: %w", errNoHead, err)
		}
		member.Multistream(false)
		if len(member.Extra) < subfieldHeadBytes {
			return nil, errNoHead
		}
		if id = string(member.Extra[:2]); id != morePart && id != lastPart {
			return nil, errNoHead
		}
		sealed = append(sealed, member.Extra[subfieldHeadBytes:]...)
		if n, err := member.Read(make([]byte, 1)); n > 0 || !errors.Is(err, io.EOF) {
			return nil, errNoHead
		}
	}
	return sealed, nil
}

func newSealer(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

package store

import (
	"crypto/cipher"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/muster/muster/internal/keyring"
)

// KeyNamer is the one record that says which key seals. From the commit that writes it, every manager seals with that key or
// writes nothing. A store without such a record keeps the key that its records have, and an empty one takes the newest.
type KeyNamer interface {
	// SealingKey returns the key's keyring.Ring.ID.
	SealingKey() string
}

type sealer struct {
	cipher.AEAD
	key keyring.Ring
	id  string
}

// sealers are the keys that open records. They only ever grow.
type sealers struct {
	namer  *Kind
	adding sync.Mutex
	// all has the newest first.
	all atomic.Pointer[[]*sealer]
	// inUse opened the record that was read last.
	inUse atomic.Pointer[sealer]
}

func (s *sealers) ring() (ring keyring.Ring) {
	if all := s.all.Load(); all != nil {
		for _, one := range slices.Backward(*all) {
			ring = append(ring, one.key...)
		}
	}
	return ring
}

func (s *sealers) add(keys keyring.Ring) error {
	if !keys.IsValid() {
		return fmt.Errorf("the encryption key has %d bytes, not %d", len(keys), KeySize)
	}
	s.adding.Lock()
	defer s.adding.Unlock()
	var all []*sealer
	for _, key := range s.ring().With(keys).Keys() {
		aead, err := key.AEAD()
		if err != nil {
			return err
		}
		all = append(all, &sealer{AEAD: aead, key: key, id: key.ID()})
	}
	s.all.Store(&all)
	return nil
}

func (s *sealers) newest() *sealer { return (*s.all.Load())[0] }

// current returns the key that seals in a state.
func (s *sealers) current(view View) (*sealer, error) {
	if s.namer != nil {
		for object := range view.Scan(s.namer, "", "") {
			id, all := object.(KeyNamer).SealingKey(), *s.all.Load()
			if i := slices.IndexFunc(all, func(one *sealer) bool { return one.id == id }); i >= 0 {
				return all[i], nil
			}
			return nil, fmt.Errorf("%w: it has been replaced by the key %.20q", ErrWrongKey, id)
		}
	}
	s.inUse.CompareAndSwap(nil, s.newest())
	return s.inUse.Load(), nil
}

func (s *sealers) open(path string, sealed []byte) ([]byte, *sealer, error) {
	for _, one := range *s.all.Load() {
		if body, err := one.Open(nil, nil, sealed, []byte(path)); err == nil {
			return body, one, nil
		}
	}
	return nil, nil, fmt.Errorf("record %s: %w", path, ErrWrongKey)
}

func isSealed(value []byte) bool {
	return len(value) >= recordHeader && value[recordHeader-1]&flagSealed != 0
}

// reseal returns a stored value under another key, or nil if it needs no change.
func (s *sealers) reseal(path string, value []byte, with *sealer) ([]byte, error) {
	if !isSealed(value) {
		return nil, nil
	}
	body, was, err := s.open(path, bodyOf(value))
	if err != nil || was.id == with.id {
		return nil, err
	}
	resealed := append(slices.Clone(value[:len(value)-len(bodyOf(value))]), with.Seal(nil, nil, body, []byte(path))...)
	if hasChecksum(resealed) {
		binary.BigEndian.PutUint32(resealed[recordHeader:], checksumOf(path, resealed))
	}
	return resealed, nil
}

// AddKeys lets the store open records with more keys. It changes nothing about the one that seals.
func (s *Store) AddKeys(keys keyring.Ring) error { return s.codec.add(keys) }

// Keys returns all that the store has been given, with the one that seals as the newest.
func (s *Store) Keys() keyring.Ring {
	// No state is published that names a key which is missing.
	current, _ := s.codec.current(s.Snapshot())
	return s.codec.ring().With(current.key)
}

// Keys is Store.Keys for an Image. It decodes only what it must to tell.
func (i Image) Keys(options Options) (keyring.Ring, error) {
	codec, err := newCodec(options.Kinds, options.Key)
	if err != nil {
		return nil, err
	}
	few, sealed := Image{Records: map[string][]byte{}}, false
	for path, value := range i.Records {
		if codec.namer != nil && strings.HasPrefix(path, pathOf(codec.namer, "")) || isSealed(value) && !sealed {
			few.Records[path], sealed = value, sealed || isSealed(value)
		}
	}
	view, err := few.open(codec)
	if err != nil {
		return nil, err
	}
	current, err := codec.current(view)
	if err != nil {
		return nil, err
	}
	return codec.ring().With(current.key), nil
}

package store

import (
	"encoding/json"
	"fmt"
	"iter"
	"reflect"
	"slices"
)

// Tx is one transaction. It reads the newest state with its own writes, and nothing else runs beside it.
type Tx struct {
	state
	codec     *codec
	changes   []Change
	writes    []write
	kindsRead []*Kind
	// failed dooms the transaction even if its function ignores the error.
	failed error
}

// Put writes a copy of object, whatever resourceVersion it has, and returns the record as stored.
// A write that changes nothing makes no revision. It fails with a *TakenError if the record's claims are not free.
// Fields that a later build has stored are kept, or else it fails with ErrUnknownFields.
// The caller must own object: its resourceVersion is cleared.
func (tx *Tx) Put(kind *Kind, object Object) (Object, error) {
	stored, err := tx.put(kind, object)
	if err != nil {
		tx.failed = err
	}
	return stored, err
}

func (tx *Tx) put(kind *Kind, object Object) (Object, error) {
	key := KeyOf(object)
	if kind.Since > tx.format {
		return nil, fmt.Errorf("%s/%s needs format %d of the store, which has format %d; an administrator can see which managers to upgrade with `muster get members`", kind.Name, key, kind.Since, tx.format)
	}
	object.SetResourceVersion("")
	plain, err := json.Marshal(object)
	if err != nil {
		return nil, fmt.Errorf("encoding %s/%s: %w", kind.Name, key, err)
	}
	old, read := tx.find(kind, key), newItem
	if old != nil && old.digest == digestOf(plain) {
		return old.object, nil
	}
	if old != nil && old.stored != nil && old.object.GetUID() == object.GetUID() {
		if plain, err = keepUnknown(reflect.TypeOf(object), old.stored, plain); err != nil {
			return nil, fmt.Errorf("%s/%s: %w", kind.Name, key, err)
		}
		read = readItem
	}
	// Memory holds what a restart would load, and nothing that the caller can still reach.
	next, err := read(kind, key, tx.revision+1, plain)
	if err != nil {
		return nil, err
	}
	if err := tx.checkSpans(next); err != nil {
		return nil, err
	}
	tx.write(next, plain)
	return next.object, nil
}

func (tx *Tx) write(next *item, plain []byte) {
	w := write{Path: pathOf(next.kind, next.key), Value: tx.pack(next.kind, next.key, plain)}
	next.checksum, next.guarded = checksumOf(w.Path, w.Value), hasChecksum(w.Value)
	next.size, next.packed = weigh(plain), len(w.Value)
	tx.changes, tx.writes = append(tx.changes, tx.apply(next)), append(tx.writes, w)
}

// Delete removes a record, if it exists.
func (tx *Tx) Delete(kind *Kind, key string) {
	if tx.find(kind, key) == nil {
		return
	}
	tx.changes = append(tx.changes, tx.apply(&item{kind: kind, key: key}))
	tx.writes = append(tx.writes, write{Path: pathOf(kind, key)})
}

// Changes returns what the transaction has written so far.
func (tx *Tx) Changes() []Change { return tx.changes }

// KindsRead returns the kinds that the transaction has asked for with Get or Scan.
func (tx *Tx) KindsRead() []*Kind { return tx.kindsRead }

func (tx *Tx) noteRead(kind *Kind) {
	if !slices.Contains(tx.kindsRead, kind) {
		tx.kindsRead = append(tx.kindsRead, kind)
	}
}

// Get implements View.
func (tx *Tx) Get(kind *Kind, key string) Object {
	tx.noteRead(kind)
	return tx.state.Get(kind, key)
}

// Scan implements View.
func (tx *Tx) Scan(kind *Kind, prefix, from string) iter.Seq[Object] {
	tx.noteRead(kind)
	return tx.state.Scan(kind, prefix, from)
}

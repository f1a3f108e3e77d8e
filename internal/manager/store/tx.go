package store

import (
	"encoding/json"
	"fmt"
)

// Tx is one transaction. It reads the newest state with its own writes, and nothing else runs beside it.
type Tx struct {
	state
	codec   *codec
	changes []Change
	writes  []write
	// failed dooms the transaction even if its function ignores the error.
	failed error
}

// Put writes a copy of object, whatever resourceVersion it has, and returns the record as stored.
// A write that changes nothing makes no revision. It fails with a *TakenError if the record's claims are not free.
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
	object.SetResourceVersion("")
	plain, err := json.Marshal(object)
	if err != nil {
		return nil, fmt.Errorf("encoding %s/%s: %w", kind.Name, key, err)
	}
	if old := tx.find(kind, key); old != nil && old.digest == digestOf(plain) {
		return old.object, nil
	}
	// Memory holds what a restart would load, and nothing that the caller can still reach.
	next, err := newItem(kind, key, tx.revision+1, plain)
	if err != nil {
		return nil, err
	}
	if err := tx.checkClaims(next); err != nil {
		return nil, err
	}
	tx.changes = append(tx.changes, tx.apply(next))
	tx.writes = append(tx.writes, write{Path: pathOf(kind, key), Value: tx.codec.pack(kind, key, tx.revision, plain)})
	return next.object, nil
}

// Delete removes a record, if it exists.
func (tx *Tx) Delete(kind *Kind, key string) {
	if tx.find(kind, key) == nil {
		return
	}
	tx.changes = append(tx.changes, tx.apply(&item{kind: kind, key: key}))
	tx.writes = append(tx.writes, write{Path: pathOf(kind, key)})
}

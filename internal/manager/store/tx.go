package store

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
)

// Tx is one transaction. It reads one state with its own writes.
type Tx struct {
	state
	codec     *codec
	changes   []Change
	writes    []write
	kindsRead []*Kind
	// failed dooms the transaction even if its function ignores the error.
	failed error
	// decision is set while the transaction runs outside the serial step.
	decision *decision
}

// Put writes a copy of object, whatever resourceVersion it has, and returns the record as stored.
// A write that changes nothing makes no revision. It fails with a *TakenError if the record's spans are not free.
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
	buffer := borrowBuffer()
	defer returnBuffer(buffer)
	if err := json.NewEncoder(buffer).Encode(object); err != nil {
		return nil, fmt.Errorf("encoding %s/%s: %w", kind.Name, key, err)
	}
	// The encoder ends with a newline.
	plain, old := buffer.Bytes()[:buffer.Len()-1], tx.read(kind, key)
	if old != nil && old.digest == digestOf(plain) {
		return old.object, nil
	}
	if old != nil && old.stored != nil && old.object.GetUID() == object.GetUID() {
		var err error
		if plain, err = keepUnknown(reflect.TypeOf(object), old.stored, plain); err != nil {
			return nil, fmt.Errorf("%s/%s: %w", kind.Name, key, err)
		}
	}
	// Memory holds what a restart would load, and nothing that the caller can still reach.
	next, err := decode(kind, key, plain)
	if err != nil {
		return nil, err
	}
	if err := tx.replace(old, next, plain); err != nil {
		return nil, err
	}
	return next.object, nil
}

func (tx *Tx) replace(old, next *item, plain []byte) error {
	e := newEdit(old, next)
	if err := e.checkSpans(tx); err != nil {
		return err
	}
	with, err := tx.sealerFor(next.kind)
	if err != nil {
		return err
	}
	e.write.Path = pathOf(next.kind, next.key)
	e.write.Value = pack(e.write.Path, with, tx.format, plain)
	next.guarded, next.packed = hasChecksum(e.write.Value), len(e.write.Value)
	tx.enter(e)
	return nil
}

// Delete removes a record, if it exists.
func (tx *Tx) Delete(kind *Kind, key string) {
	if old := tx.read(kind, key); old != nil {
		e := newEdit(old, &item{kind: kind, key: key})
		e.write.Path = pathOf(kind, key)
		tx.enter(e)
	}
}

// enter makes an edit part of the transaction. Only the serial step knows which revision it gets.
func (tx *Tx) enter(e *edit) {
	if tx.decision != nil {
		tx.decision.note(step{edit: e})
	} else if e.next.object != nil {
		e.next.checksum = stamp(e.write.Path, e.write.Value, tx.revision+1)
		setRevision(e.next.object, tx.revision+1)
	}
	tx.changes, tx.writes = append(tx.changes, tx.apply(e)), append(tx.writes, e.write)
}

// Changes returns what the transaction has written so far.
func (tx *Tx) Changes() []Change { return tx.changes }

// KindsRead returns the kinds that the transaction has asked for with Get or Scan.
func (tx *Tx) KindsRead() []*Kind { return tx.kindsRead }

func (tx *Tx) noteKind(kind *Kind) {
	if !slices.Contains(tx.kindsRead, kind) {
		tx.kindsRead = append(tx.kindsRead, kind)
	}
}

// Fork returns a draft that starts from what tx sees. Neither sees the other's later writes. In Decide it counts as reading everything.
func (tx *Tx) Fork() *Tx {
	tx.Revision()
	return &Tx{state: tx.fork(), codec: tx.codec}
}

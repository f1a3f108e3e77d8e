package store

import (
	"iter"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Object is a record: a pointer to a struct that embeds ObjectMeta and encodes as JSON.
// An Object that came from the store is shared and must not be changed; copy it first.
type Object = metav1.Object

// Kind describes one kind of record.
type Kind struct {
	// Name is part of the stored format.
	Name string
	New  func() Object
	// Since is the first format that has the kind; 0 stands for 1. None of its records is written until the site has that format.
	Since int
	// Sealed records are encrypted before they reach the backend.
	Sealed bool
	// Spans, if set, returns what a record owns. The store refuses a write that would give anything two owners.
	Spans func(Object) []Span
	// Indexes are kept up with every write. See View.Lookup.
	Indexes []*Index
	// Charge, if set, says whom a record counts for. See View.Usage.
	Charge func(Object) Charge
}

// Key returns the key of the record with this namespace and name. Site records have no namespace.
func Key(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "/" + name
}

// KeyOf returns a record's key.
func KeyOf(object Object) string { return Key(object.GetNamespace(), object.GetName()) }

// Table is typed access to one Kind.
type Table[P Object] struct{ *Kind }

// NewTable completes kind for records of type T.
func NewTable[T any, P interface {
	*T
	Object
}](kind Kind) Table[P] {
	kind.New = func() Object { return P(new(T)) }
	return Table[P]{&kind}
}

// Get returns a record, or nil.
func (t Table[P]) Get(view View, key string) P {
	object, _ := view.Get(t.Kind, key).(P)
	return object
}

// All yields every record in key order.
func (t Table[P]) All(view View) iter.Seq[P] { return t.Prefix(view, "") }

// Prefix yields, in key order, the records whose keys start with prefix.
func (t Table[P]) Prefix(view View, prefix string) iter.Seq[P] {
	return func(yield func(P) bool) {
		for object := range view.Scan(t.Kind, prefix, "") {
			if !yield(object.(P)) {
				return
			}
		}
	}
}

// Put writes a record. See Tx.Put.
func (t Table[P]) Put(tx *Tx, object P) error {
	_, err := tx.Put(t.Kind, object)
	return err
}

// Delete removes a record, if it exists.
func (t Table[P]) Delete(tx *Tx, key string) { tx.Delete(t.Kind, key) }

// Changed returns a change's two sides, either of which may be nil, if the change is to this table.
func (t Table[P]) Changed(change Change) (before, after P, ok bool) {
	if change.Kind != t.Kind {
		return before, after, false
	}
	before, _ = change.Before.(P)
	after, _ = change.After.(P)
	return before, after, true
}

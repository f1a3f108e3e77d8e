package store

import "github.com/google/btree"

// writer stands for the one state that may change a tree in place. It has a size so that each has its own address.
type writer struct{ _ byte }

// tree is a copy-on-write B-tree.
type tree[T any] struct {
	*btree.BTreeG[T]
	writer *writer
}

func newTree[T any](less btree.LessFunc[T]) tree[T] { return tree[T]{BTreeG: btree.NewG(8, less)} }

// own makes the tree w's to change, and leaves alone all that it shares with other states.
func (t *tree[T]) own(w *writer) {
	if t.writer != w {
		// Clone writes to its receiver, which other goroutines may be reading.
		shared := *t.BTreeG
		t.BTreeG, t.writer = shared.Clone(), w
	}
}

// ownIn is own for one of several trees, which is made if it is missing.
func ownIn[K comparable, T any](trees map[K]tree[T], key K, w *writer, less btree.LessFunc[T]) tree[T] {
	t, found := trees[key]
	if !found {
		t = newTree(less)
	}
	t.own(w)
	trees[key] = t
	return t
}

package kv

import "errors"

// Expendable is the prefix of the keys that a backend may delete when it runs out of space.
const Expendable = "log/"

// DefaultQuota is etcd's. It is assumed for a store that runs elsewhere and does not tell its own.
const DefaultQuota = 2 << 30

// ErrNoSpace means that the backend has reached its quota. Like any error, it leaves open whether a transaction took effect.
var ErrNoSpace = errors.New("the store has reached its quota")

// Space is how full a backend is, in bytes.
type Space struct {
	// Quota is 0 for a backend that has none.
	Quota int64
	// Assumed is set if neither the backend nor the operator gave the Quota. InUse may then be past it in a healthy store.
	Assumed bool
	// InUse includes the backend's history and its other users' keys. It is 0 if the backend does not tell.
	InUse int64
	// Exhausted is set while the backend refuses every write.
	Exhausted bool
}

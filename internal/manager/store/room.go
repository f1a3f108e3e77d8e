package store

import "github.com/muster/muster/internal/manager/kv"

// Room says what a store can still take. That of an Image has no limits.
type Room struct {
	// Largest is the most that the records of one transaction may have together, compressed; 0 for any size.
	Largest int
	// Stored is what all records take in the backend, and Capacity what they may; 0 for any amount.
	Stored, Capacity int64
	kv.Space
}

// IsShort reports whether users' writes must stop adding to the store. The store itself refuses nothing for it:
// what has been accepted is still carried out, and deleting takes writes too.
func (r Room) IsShort() bool {
	return r.Capacity > 0 && (r.Stored >= r.Capacity || !r.Assumed && r.InUse > r.Quota/8*7 || r.Exhausted)
}

func (s *state) Room() Room {
	room := Room{Stored: s.packed}
	if s.backend == nil {
		return room
	}
	room.Largest, room.Space = s.backend.Limits().Bytes/2-1024, s.backend.Space()
	// The rest of the quota is for the log, the backend's history and the slack in its pages.
	room.Capacity = room.Quota / 3
	return room
}

// Excess returns by how much a record, compressed, is larger than limit; or 0.
func Excess(object Object, limit int) int {
	plain, _ := encodeShared(object)
	if len(plain) <= limit {
		return 0
	}
	deflated := borrowBuffer()
	defer returnBuffer(deflated)
	deflate(deflated, plain)
	return max(0, deflated.Len()-limit)
}

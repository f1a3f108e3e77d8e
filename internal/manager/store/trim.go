package store

import "github.com/muster/muster/internal/manager/kv"

const (
	// smallEntry is the size up to which an entry of the log is left to the ring.
	smallEntry = 2 << 10
	// leastLogBytes is how much of its larger entries a manager keeps, unless the backend's quota is small.
	leastLogBytes = 16 << 20
	// mostTrimmed is how many entries one commit deletes.
	mostTrimmed = 4
)

// largeEntries are this manager's entries in the log, oldest first. It deletes them before the ring comes round to them,
// which bounds the log in bytes. A manager that still needed one loads all records again.
type largeEntries struct {
	entries []largeEntry
	bytes   int64
}

type largeEntry struct {
	commit uint64
	bytes  int64
}

// logBudget grows with the site, since loading everything does.
func logBudget(room Room) int64 {
	if room.Quota == 0 {
		return max(leastLogBytes, room.Stored/2)
	}
	return min(max(leastLogBytes, room.Stored/2), room.Quota/16)
}

// after returns what is left once a commit has been made, and the deletions that must be part of it.
func (l largeEntries) after(entry logEntry, budget int64, spareOps int) (largeEntries, []kv.Op) {
	var deletions []kv.Op
	for ; len(l.entries) > 0; l.entries = l.entries[1:] {
		oldest := l.entries[0]
		if overwritten := oldest.commit+logSlots <= entry.commit; !overwritten {
			if l.bytes <= budget || len(deletions) >= min(spareOps, mostTrimmed) {
				break
			}
			deletions = append(deletions, kv.Op{Key: logKey(oldest.commit), Delete: true})
		}
		l.bytes -= oldest.bytes
	}
	var size int64
	for _, w := range entry.writes {
		size += int64(len(w.Path) + len(w.Value))
	}
	if size > smallEntry {
		l.entries, l.bytes = append(l.entries, largeEntry{commit: entry.commit, bytes: size}), l.bytes+size
	}
	return l, deletions
}

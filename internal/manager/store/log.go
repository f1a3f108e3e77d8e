package store

import (
	"encoding/binary"
	"encoding/json"
	"fmt"

	"github.com/muster/muster/internal/manager/kv"
)

// The head and the records share a prefix, so that one List reads them at one instant.
const (
	statePrefix  = "state/"
	headKey      = statePrefix + "head"
	recordPrefix = statePrefix + "records/"
)

// logSlots is how many commits the log keeps. Commit N overwrites commit N-logSlots, so the log needs no trimming.
const logSlots = 1024

func logKey(commit uint64) string { return fmt.Sprintf(kv.Expendable+"%04d", commit%logSlots) }

// head is the counter that every commit compares and swaps.
type head struct {
	Format   int    `json:"format"`
	Commit   uint64 `json:"commit"`
	Revision uint64 `json:"revision"`
	// Importing is set, and new in each transaction, until an Import has finished.
	Importing string `json:"importing,omitempty"`
	tally
	Checksum string `json:"checksum,omitempty"`

	// version is the backend's, for the next swap.
	version uint64
}

func (h head) encode() []byte {
	if h.Format < checksumsSince {
		h.tally = tally{}
	} else {
		h.Checksum = h.checksum()
	}
	encoded, _ := json.Marshal(h)
	return encoded
}

func parseHead(entry kv.Entry) (head, error) {
	// Revision 0 means "any" to Kubernetes' clients, so an empty store stands at 1.
	h := head{Format: Format, Revision: 1, version: entry.Version}
	if entry.Version == 0 {
		return h, nil
	}
	if err := json.Unmarshal(entry.Value, &h); err != nil {
		return h, kv.Damagef("its key %s cannot be read: %w", headKey, err)
	}
	if !h.isIntact() {
		return h, kv.Damagef("its key %s does not match its checksum", headKey)
	}
	if h.Format > Format {
		return h, fmt.Errorf("the store has format %d and this Muster reads up to %d; run the newer Muster that wrote it", h.Format, Format)
	}
	if h.Importing != "" {
		return h, errUnfinishedImport
	}
	return h, nil
}

// write is one revision: a record's stored value, or none for a deletion.
type write struct {
	Path  string
	Value []byte
}

// cost is what a write adds to a transaction: it is there once as a record and once in the log entry.
func (w write) cost() int { return 2 * (len(recordPrefix) + len(w.Path) + len(w.Value) + 32) }

// logEntry is one commit. It is stored as its number (8 bytes, big endian), its ID,
// and each write's path and value behind their lengths as uvarints.
type logEntry struct {
	commit uint64
	// id is random. A writer whose reply was lost learns from it whether the commit is its own.
	id     [16]byte
	writes []write
}

const entryHeader = 8 + 16

func (e logEntry) encode() []byte {
	out := append(binary.BigEndian.AppendUint64(nil, e.commit), e.id[:]...)
	for _, w := range e.writes {
		out = append(binary.AppendUvarint(out, uint64(len(w.Path))), w.Path...)
		out = append(binary.AppendUvarint(out, uint64(len(w.Value))), w.Value...)
	}
	return out
}

var errDamagedEntry = kv.Damagef("an entry of its log cannot be read")

func parseLogEntry(in []byte) (logEntry, error) {
	if len(in) < entryHeader {
		return logEntry{}, errDamagedEntry
	}
	entry := logEntry{commit: binary.BigEndian.Uint64(in), id: [16]byte(in[8:entryHeader])}
	for rest := in[entryHeader:]; len(rest) > 0; {
		var fields [2][]byte
		for i := range fields {
			length, n := binary.Uvarint(rest)
			if n <= 0 || length > uint64(len(rest)-n) {
				return logEntry{}, errDamagedEntry
			}
			fields[i], rest = rest[n:n+int(length)], rest[n+int(length):]
		}
		entry.writes = append(entry.writes, write{Path: string(fields[0]), Value: fields[1]})
	}
	return entry, nil
}

// txn swaps the head, writes the log entry, and writes each record's last value.
func (e logEntry) txn(from, to head) kv.Txn {
	ops := []kv.Op{{Key: headKey, Value: to.encode()}, {Key: logKey(e.commit), Value: e.encode()}}
	position := map[string]int{}
	for _, w := range e.writes {
		op := kv.Op{Key: recordPrefix + w.Path, Value: w.Value, Delete: len(w.Value) == 0}
		if i, again := position[w.Path]; again {
			ops[i] = op
		} else {
			position[w.Path] = len(ops)
			ops = append(ops, op)
		}
	}
	return kv.Txn{Guard: headKey, Version: from.version, Ops: ops}
}

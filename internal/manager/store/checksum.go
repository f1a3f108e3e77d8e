package store

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/muster/muster/internal/manager/kv"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func hasChecksum(value []byte) bool {
	return len(value) >= recordHeader && value[recordHeader-1]&flagChecksum != 0
}

// bodyOf returns what follows a stored record's header and checksum.
func bodyOf(value []byte) []byte {
	if hasChecksum(value) {
		return value[min(len(value), recordHeader+crc32.Size):]
	}
	return value[min(len(value), recordHeader):]
}

// checksumOf covers a record's path and every byte of its value but the checksum itself.
func checksumOf(path string, value []byte) uint32 {
	sum := crc32.Update(0, castagnoli, []byte(path))
	sum = crc32.Update(sum, castagnoli, value[:min(len(value), recordHeader)])
	return crc32.Update(sum, castagnoli, bodyOf(value))
}

// verify checks a stored record without the key, and returns its checksum even if it was stored without one.
func verify(path string, value []byte) (uint32, error) {
	if len(bodyOf(value)) == 0 {
		return 0, kv.Damagef("record %.300q is cut short", path)
	}
	sum := checksumOf(path, value)
	if hasChecksum(value) && binary.BigEndian.Uint32(value[recordHeader:]) != sum {
		return 0, kv.Damagef("record %.300q does not match its checksum", path)
	}
	return sum, nil
}

// tally sums up all records. It tells what no record's own checksum can: that one is missing, outdated, or back from deletion.
type tally struct {
	Records int    `json:"records,omitempty"`
	Sum     uint64 `json:"sum,omitempty"`
}

func (t *tally) add(checksum uint32)    { t.Records, t.Sum = t.Records+1, t.Sum+uint64(checksum) }
func (t *tally) remove(checksum uint32) { t.Records, t.Sum = t.Records-1, t.Sum-uint64(checksum) }

// agrees refuses records that are not the ones that the head was written for.
func (h head) agrees(found tally) error {
	switch {
	case h.Format < checksumsSince || h.tally == found:
		return nil
	case h.Records != found.Records:
		return kv.Damagef("it has %d records where %d were written", found.Records, h.Records)
	}
	return kv.Damagef("its records are not the ones that were written last")
}

func (h head) checksum() string {
	return fmt.Sprintf("%08x", crc32.Checksum(fmt.Appendln(nil, h.Format, h.Commit, h.Revision, h.Importing, h.Records, h.Sum), castagnoli))
}

// isIntact leaves a later format's head to that format, unless it is one of this format with the number altered.
func (h head) isIntact() bool {
	switch {
	case h.Format > Format:
		h.Format = Format
		return h.Checksum != h.checksum()
	case h.Format < checksumsSince:
		return h.Format == 1 && h.Checksum == ""
	}
	return h.Checksum == h.checksum()
}

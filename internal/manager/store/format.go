package store

import "fmt"

// Format is the newest format that this build understands. A store of a later one is refused.
//
//	1  The first.
//	2  Records and the head have checksums, and the head has the tally of all records.
const Format = 2

// checksumsSince is the first format whose records and head have checksums.
const checksumsSince = 2

func (s *state) Format() int { return s.format }

// RaiseFormat brings the store to a format. From that commit on a manager that does not understand it can neither read nor write.
// The records that were written before stay readable as they are, until Store.Migrate has reached them.
func (tx *Tx) RaiseFormat(to int) error {
	if to > Format {
		tx.failed = fmt.Errorf("this Muster understands formats up to %d, not %d", Format, to)
	}
	tx.format = max(tx.format, to)
	return tx.failed
}

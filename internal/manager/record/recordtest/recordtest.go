// Package recordtest lets tests store allocations that no sequence of transitions has made.
package recordtest

import (
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// PutAllocation stores an allocation as it is.
func PutAllocation(tx *store.Tx, allocation *record.Allocation) error {
	_, err := tx.Put(record.Allocations.Kind, allocation)
	return err
}

package cluster

import (
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// awaitLastSnapshot comes before a deleted cluster's first wipe. It may change next, which its caller stores.
// While it returns a verdict with a reason no host is wiped, and it is called again at wake or on any change.
func awaitLastSnapshot(_ *store.Tx, _ *api.Cluster, _ *record.Allocation, _ time.Time) (waiting verdict, wake time.Time, err error) {
	return verdict{}, time.Time{}, nil
}

package cluster

import (
	"cmp"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/manager/trust"
)

// tendTrust comes after describe, whose blocker it quotes. A step that it takes changes the CAs,
// and so brings the cluster back for the rest of its status.
func tendTrust(tx *store.Tx, old, cluster *api.Cluster, queue controller.Queue) error {
	now := time.Now()
	if err := cmp.Or(trust.Advance(tx, cluster, now), trust.SweepLost(tx, cluster, now)); err != nil {
		return err
	}
	return describeTrust(tx, old, cluster, queue)
}

func describeTrust(tx *store.Tx, old, cluster *api.Cluster, queue controller.Queue) error {
	now := time.Now()
	if again := trust.Describe(tx, cluster, now); !again.IsZero() {
		queue.AddAfter(store.KeyOf(cluster), again.Sub(now))
	}
	return trust.Announce(tx, old, cluster)
}

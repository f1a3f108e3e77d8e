package expiry

import (
	"context"
	"slices"
	"time"

	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/manager/trust"
)

// Kubeconfigs forgets the kubeconfigs that have expired, and those of clusters that are gone. It is keyed like them.
type Kubeconfigs struct {
	Store *store.Store
}

// Declare implements controller.Reconciler.
func (s Kubeconfigs) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "kubeconfigs", Workers: 8,
		Reads: []controller.Input{
			controller.On(record.Kubeconfigs, func(c controller.Change[*record.Kubeconfig]) {
				if !c.Deleted {
					c.AddAfter(c.Key, timeLeft(c.View, c.After))
				}
			}),
			controller.On(record.Authorities, func(c controller.Change[*record.ClusterAuthorities]) {
				if c.Deleted {
					for kubeconfig := range record.Kubeconfigs.Prefix(c.View, c.Key+"/") {
						c.Add(store.KeyOf(kubeconfig))
					}
				}
			}),
		},
		Owns: []*store.Kind{record.Kubeconfigs.Kind, record.Authorities.Kind},
	}
}

func timeLeft(view store.View, kubeconfig *record.Kubeconfig) time.Duration {
	if record.Authorities.Get(view, kubeconfig.Namespace) == nil {
		return 0
	}
	return time.Until(kubeconfig.Expires.Add(trust.KeptAfterExpiry))
}

// Reconcile implements controller.Reconciler.
func (s Kubeconfigs) Reconcile(ctx context.Context, key string, queue controller.Queue) error {
	return s.Store.Decide(ctx, func(tx *store.Tx) error {
		kubeconfig := record.Kubeconfigs.Get(tx, key)
		if kubeconfig == nil {
			return nil
		}
		if left := timeLeft(tx, kubeconfig); left > 0 {
			queue.AddAfter(key, left)
			return nil
		}
		record.Kubeconfigs.Delete(tx, key)
		stored := record.Authorities.Get(tx, kubeconfig.Namespace)
		if stored == nil || !slices.Contains(stored.Revoked, kubeconfig.Name) {
			return nil
		}
		authorities := *stored
		authorities.Revoked = slices.DeleteFunc(slices.Clone(stored.Revoked), func(id string) bool { return id == kubeconfig.Name })
		return record.Authorities.Put(tx, &authorities)
	})
}

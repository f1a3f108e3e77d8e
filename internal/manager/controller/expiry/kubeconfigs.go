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

// Notice implements controller.Reconciler.
func (s Kubeconfigs) Notice(view *store.Snapshot, change store.Change, queue controller.Queue) {
	if _, after, _ := record.Kubeconfigs.Changed(change); after != nil {
		queue.AddAfter(change.Key, timeLeft(view, after))
	}
	if _, after, ok := record.Authorities.Changed(change); ok && after == nil {
		for kubeconfig := range record.Kubeconfigs.Prefix(view, change.Key+"/") {
			queue.Add(store.KeyOf(kubeconfig))
		}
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
	return s.Store.Update(ctx, func(tx *store.Tx) error {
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

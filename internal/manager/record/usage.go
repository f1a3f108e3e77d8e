package record

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// A namespace's account has its name. Those of a cluster's records and of a namespace's events have prefixes that no namespace can have.
const (
	clusterAccount = "cluster/"
	eventAccount   = "events/"
)

// This is all that a tenant can make the store hold.
func init() {
	for _, kind := range []*store.Kind{Clusters.Kind, Apps.Kind, Secrets.Kind} {
		kind.Charge = func(o store.Object) store.Charge { return store.Charge{Account: o.GetNamespace(), Objects: 1} }
	}
	for _, kind := range []*store.Kind{SnapshotKeys.Kind, BMCSecrets.Kind, Scalings.Kind} {
		kind.Charge = func(o store.Object) store.Charge { return store.Charge{Account: o.GetNamespace()} }
	}
	for _, kind := range []*store.Kind{Authorities.Kind, Observations.Kind, Publications.Kind, ClusterOrders.Kind, Kubeconfigs.Kind, StoredOptions.Kind} {
		kind.Charge = func(o store.Object) store.Charge {
			return store.Charge{Account: clusterAccount + firstPart(store.KeyOf(o))}
		}
	}
	charge(allocations, func(a *Allocation) store.Charge {
		return store.Charge{Account: firstPart(a.Cluster), Includes: clusterAccount + a.Name}
	})
	charge(Snapshots, func(s *api.Snapshot) store.Charge {
		return store.Charge{Account: s.Namespace, Objects: 1, FileBytes: s.Status.Size}
	})
	charge(Refusals, func(r *Refusal) store.Charge { return store.Charge{Account: firstPart(r.Cluster)} })
	charge(Revivals, func(r *Revival) store.Charge { return store.Charge{Account: firstPart(r.Snapshot)} })
	// A tenant cannot delete events, so they have a bound of their own.
	charge(Events, func(e *corev1.Event) store.Charge {
		return store.Charge{Account: eventAccount + e.InvolvedObject.Namespace, Objects: 1}
	})
}

func charge[P store.Object](table store.Table[P], of func(P) store.Charge) {
	table.Charge = func(object store.Object) store.Charge { return of(object.(P)) }
}

func firstPart(key string) string {
	first, _, _ := strings.Cut(key, "/")
	return first
}

// ChargedNamespace returns the namespace whose use a record is part of, or "".
func ChargedNamespace(view store.View, kind *store.Kind, object store.Object) string {
	if kind.Charge == nil || kind == Events.Kind {
		return ""
	}
	account := kind.Charge(object).Account
	uid, ofCluster := strings.CutPrefix(account, clusterAccount)
	if !ofCluster {
		return account
	}
	if allocation := Allocations.Get(view, uid); allocation != nil {
		return allocation.Namespace()
	}
	return ""
}

// DefaultShare returns the limits for a namespace that is found using so much.
func DefaultShare(used store.Usage) store.Usage {
	return store.Usage{Objects: max(2000, 2*used.Objects), Bytes: max(16<<20, 2*used.Bytes), FileBytes: max(50<<30, 2*used.FileBytes)}
}

// ShareOf returns the most that a Tenant may use.
func ShareOf(tenant *api.Tenant, used store.Usage) store.Usage {
	share := DefaultShare(used)
	if defaults := tenant.Status.Defaults; defaults != nil {
		share = store.Usage{Objects: int64(defaults.Objects), Bytes: defaults.Bytes.Value(), FileBytes: defaults.SnapshotBytes.Value()}
	}
	if limit := tenant.Spec.MaxObjects; limit != nil {
		share.Objects = int64(*limit)
	}
	if limit := tenant.Spec.MaxBytes; limit != nil {
		share.Bytes = limit.Value()
	}
	if limit := tenant.Spec.MaxSnapshotBytes; limit != nil {
		share.FileBytes = limit.Value()
	}
	return share
}

// Bytes returns a size for people, rounded up to a unit of which it has less than 10,000.
func Bytes(size int64) *resource.Quantity {
	unit := int64(1 << 10)
	for size/unit >= 10_000 {
		unit <<= 10
	}
	return resource.NewQuantity((size+unit-1)/unit*unit, resource.BinarySI)
}

// ShareRoom returns why a namespace may not have so many more objects and bytes, or nil. Without a Tenant it has no limits.
func ShareRoom(view store.View, namespace string, objects, bytes int64) error {
	tenant, used := Tenants.Get(view, namespace), view.Usage(namespace)
	if tenant == nil {
		return nil
	}
	const remedy = "`muster get clusters,apps,secrets,snapshots -n %[1]s` lists what can be deleted; or have an administrator raise the Tenant's spec."
	switch share := ShareOf(tenant, used); {
	case objects > 0 && used.Objects+objects > share.Objects:
		return fmt.Errorf("tenant %s has %d objects and may have %d. "+remedy+"maxObjects", namespace, used.Objects, share.Objects)
	case bytes > 0 && used.Bytes+bytes > share.Bytes:
		return fmt.Errorf("tenant %s stores %s and may store %s, which leaves no room for %s more. "+remedy+"maxBytes",
			namespace, Bytes(used.Bytes), Bytes(share.Bytes), Bytes(bytes))
	}
	return nil
}

// SnapshotRoom returns why a namespace may have no further snapshot, or nil. It may then start no cluster either,
// since each leaves a last snapshot that nothing prunes.
func SnapshotRoom(view store.View, namespace string) error { return snapshotRoom(view, namespace, 1) }

// RevivalRoom is SnapshotRoom for a deleted cluster that is to be brought back. That deletion may be what reached the limit, so it has twice the room.
func RevivalRoom(view store.View, namespace string) error { return snapshotRoom(view, namespace, 2) }

func snapshotRoom(view store.View, namespace string, times int64) error {
	tenant := Tenants.Get(view, namespace)
	if tenant == nil || store.Ask(view, func(view store.View) bool {
		used := view.Usage(namespace)
		return used.FileBytes == 0 || used.FileBytes/times < ShareOf(tenant, used).FileBytes
	}) {
		return nil
	}
	return fmt.Errorf("the snapshots of tenant %s have reached its limit of %s. `muster get snapshots -n %[1]s` lists what can be deleted; "+
		"or have an administrator raise the Tenant's spec.maxSnapshotBytes", namespace, Bytes(ShareOf(tenant, view.Usage(namespace)).FileBytes))
}

// StoreRoom returns why the site's store takes no more of users' data, or nil.
func StoreRoom(view store.View) error {
	if room := view.Room(); room.IsShort() {
		return fmt.Errorf("the site's store is close to its quota of %s, and takes nothing that adds to it. Deleting still works, and makes room; "+
			"or have an administrator raise the managers' --store-quota", Bytes(room.Quota))
	}
	return nil
}

// KubeconfigRoom returns why a cluster that has so many kubeconfigs may not have another, or nil. The first few it always may.
func KubeconfigRoom(view store.View, namespace string, issued int) error {
	if issued < 20 {
		return nil
	}
	if err := StoreRoom(view); err != nil {
		return err
	}
	return ShareRoom(view, namespace, 0, 1<<10)
}

// eventsPerTenant is how many events about a Tenant's objects are kept, those that are gone included.
const eventsPerTenant = 2000

// oldestOfTooMany returns the event that must go before a namespace gets another, or nil.
func oldestOfTooMany(view store.View, namespace string) (oldest *corev1.Event) {
	hasRoom := func(view store.View) bool { return view.Usage(eventAccount+namespace).Objects < eventsPerTenant }
	if Tenants.Get(view, namespace) == nil || store.Ask(view, hasRoom) {
		return nil
	}
	for event := range Events.Prefix(view, namespace+"/") {
		if event.InvolvedObject.Namespace == namespace && (oldest == nil || event.LastTimestamp.Before(&oldest.LastTimestamp)) {
			oldest = event
		}
	}
	return oldest
}

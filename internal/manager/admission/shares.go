package admission

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

const (
	// Each step of a controller copies and encodes its Cluster or App, and no other write goes on meanwhile.
	largestInMemory, largestClusterInMemory = 4 << 20, 1 << 20
	// smallObject is the size up to which a tenant that is at most a quarter over its limit may still change an object.
	smallObject = 16 << 10
	// smallChange is by how much an object may grow in a store that is short of room. A new count or version is that small.
	smallChange = 1 << 10
)

// checkSize refuses a write that adds more than there is room for. So shrinking and deleting always work.
func checkSize(view store.View, kind *store.Kind, before, after store.Object) error {
	if after == nil {
		return nil
	}
	size := store.SizeOf(after)
	growth := size - view.Size(kind, store.KeyOf(after))
	// What is as long as before may still compress worse. That is measured only where it could be refused.
	storedGrowth := growth
	if largest := record.LargestOf(view, after); before != nil && (view.Room().IsShort() || growth <= 0 && largest > 0 && size > largest) {
		storedGrowth = max(growth, compressedSize(after)-compressedSize(before))
	}
	if storedGrowth <= 0 {
		return nil
	}
	if err := checkFit(view, kind, after, size); err != nil {
		return err
	}
	resource := schema.GroupResource{Resource: kind.Name}
	if room := view.Room(); before == nil || storedGrowth > smallChange || room.Stored > room.Quota/2 {
		if err := record.StoreRoom(view); err != nil {
			return forbidden(resource, after.GetName(), "%w", err)
		}
	}
	if err := checkShare(view, kind, before, after, size, growth); err != nil {
		return forbidden(resource, after.GetName(), "%w", err)
	}
	return nil
}

// compressedSize is in whole KiB, since any change, even a removal, can add a few bytes.
func compressedSize(object store.Object) int { return store.Excess(object, 0) &^ 1023 }

func checkFit(view store.View, kind *store.Kind, after store.Object, size int) error {
	const remedy = "Make it smaller; its labels and annotations count too"
	most := largestInMemory
	if kind == record.Clusters.Kind || kind == record.Apps.Kind {
		most = largestClusterInMemory
	}
	if size > most {
		return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("%s %q would take %s of a manager's memory, and the most is %s. %s",
			kind.Name, after.GetName(), record.Bytes(int64(size)), record.Bytes(int64(most)), remedy))
	}
	if largest := record.LargestOf(view, after); largest > 0 && size > largest {
		if excess := store.Excess(after, largest); excess > 0 {
			return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("%s %q has %d KiB compressed, and in this site's store the most is %d KiB. %s",
				kind.Name, after.GetName(), (largest+excess+1023)>>10, largest>>10, remedy))
		}
	}
	return nil
}

func checkShare(view store.View, kind *store.Kind, before, after store.Object, size, growth int) error {
	if kind.Charge == nil {
		return nil
	}
	charge := kind.Charge(after)
	if before == nil {
		return record.ShareRoom(view, charge.Account, charge.Objects, int64(growth))
	}
	// A tenant over its limit must still run what it has. maxHosts bounds what the first exception adds.
	if cluster, isCluster := after.(*api.Cluster); isCluster && record.AllocationFor(view, cluster) != nil {
		return nil
	}
	if tenant, used := record.Tenants.Get(view, charge.Account), view.Usage(charge.Account); tenant != nil && size <= smallObject {
		if most := record.ShareOf(tenant, used).Bytes; used.Bytes+int64(growth)-most <= most/4 {
			return nil
		}
	}
	return record.ShareRoom(view, charge.Account, 0, int64(growth))
}

package record

import (
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// LargestOf returns the most that a user's object may take of a transaction, compressed; 0 for any size.
// The rest is for its status, its finalizers and the records that are written with it.
func LargestOf(view store.View, object store.Object) int {
	largest := view.Room().Largest
	if largest == 0 {
		return 0
	}
	switch object.(type) {
	case *api.Cluster:
		// One step writes the Cluster, its allocation, a tier's options and some events.
		return largest / 4
	case *api.Host, *api.App:
		return largest - 32<<10
	}
	return largest - 4<<10
}

// Shed makes an object that is being deleted small enough for that, and reports whether it had to. An earlier Muster left no room.
// It drops what the deletion has no use for, the least useful first. The caller must own the object.
func Shed(view store.View, object store.Object) (shed bool) {
	steps := []func(){
		func() { object.SetManagedFields(nil); object.SetOwnerReferences(nil) },
		func() { object.SetAnnotations(nil) },
		func() { object.SetLabels(nil) },
	}
	if cluster, isCluster := object.(*api.Cluster); isCluster {
		steps = append(steps, func() { shedSettings(&cluster.Spec); shedSettings(cluster.InEffect()) })
	}
	// Short of this the deletion fits as it is, and the last snapshot gets the whole object.
	const room = 32 << 10
	for _, step := range steps {
		if largest := view.Room().Largest; largest == 0 || store.Excess(object, largest-room) == 0 {
			break
		}
		step()
		shed = true
	}
	return shed
}

func shedSettings(spec *api.ClusterSpec) {
	spec.ExtraArgs = api.ExtraArgs{}
	groups := []*api.HostGroup{&spec.ControlPlane, &spec.Gateways.HostGroup}
	for i := range spec.Workers {
		groups = append(groups, &spec.Workers[i].HostGroup)
	}
	for _, group := range groups {
		group.Selector, group.Kubelet = nil, api.Kubelet{}
	}
}

package host

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// describeInventory decides whether the hardware in a host's facts replaces what was stored, and keeps the labels that follow from it.
func describeInventory(view store.View, host *api.Host, stored api.HostFacts) {
	facts := &host.Status.Facts
	// An older manager would drop these facts, and let users set the labels.
	if view.Format() < 2 {
		copyInventory(facts, &api.HostFacts{})
		return
	}
	facts.NICs = keepLinks(facts.NICs, stored.NICs)
	// Quantities that are equal may differ in memory, which would count as a change.
	if !hasInventory(facts) || !isBelieved(&host.Status, hasInventory(&stored)) || equality.Semantic.DeepEqual(facts, &stored) {
		copyInventory(facts, &stored)
	}
	// A Host that was taken back after a restore has its labels without the facts.
	if !hasInventory(facts) {
		return
	}
	labels := facts.Labels()
	for _, key := range api.FactLabels() {
		if value, known := labels[key]; known {
			metav1.SetMetaDataLabel(&host.ObjectMeta, key, value)
		} else {
			delete(host.Labels, key)
		}
	}
}

// isBelieved is false from when a tenant may be root on the host until it is cleared, since the labels steer every tenant's placements.
// In any cluster, pods take cards and attach disks, so there only the first word counts.
func isBelieved(status *api.HostStatus, known bool) bool {
	if served := status.LastServed; served != nil && (served.TenantUID != "" || served.Mixed) {
		return false
	}
	return status.Claim == nil || status.Claim.TenantUID == "" && !known
}

func hasInventory(facts *api.HostFacts) bool {
	return facts.Vendor != "" || facts.Model != "" || facts.Serial != "" || len(facts.Disks)+len(facts.NICs)+len(facts.Accelerators) > 0
}

func copyInventory(to, from *api.HostFacts) {
	to.Vendor, to.Model, to.Serial = from.Vendor, from.Model, from.Serial
	to.Disks, to.NICs, to.Accelerators = from.Disks, from.NICs, from.Accelerators
}

// keepLinks fills in what was last known of a link that is down, or whose switch has not spoken since the agent started.
func keepLinks(nics, stored []api.NIC) []api.NIC {
	nics = slices.Clone(nics)
	for i := range nics {
		nic := &nics[i]
		if j := slices.IndexFunc(stored, func(old api.NIC) bool { return old.MAC == nic.MAC }); j >= 0 {
			nic.SpeedMbps, nic.Neighbor = cmp.Or(nic.SpeedMbps, stored[j].SpeedMbps), cmp.Or(nic.Neighbor, stored[j].Neighbor)
		}
	}
	return nics
}

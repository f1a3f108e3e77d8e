package claim

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/addressing"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/placement"
	"github.com/muster/muster/internal/protocol"
)

// placeAsBefore places a cluster that is being brought back where it can have its old address: on the subnet of its floating one,
// and with its old hosts in front. The result is not Feasible for any other cluster, or if neither can be had.
func (p *proposal) placeAsBefore(view store.View, request placement.Request) placement.Result {
	former := record.FormerOf(view, p.cluster)
	if len(former.Front) == 0 {
		return placement.Result{}
	}
	free := p.free.Hosts()
	request.Floating = addressing.FormerFloating(view, p.cluster)
	if !request.Floating.IsValid() && p.cluster.InEffect().Network.Endpoint.WantedMode() == api.EndpointFloating {
		return placement.Result{}
	}
	front := request
	front.Hosts = slices.DeleteFunc(slices.Clone(free), func(host *api.Host) bool { return !slices.Contains(former.Front, host.Name) })
	front.Groups = slices.DeleteFunc(slices.Clone(request.Groups), func(g api.WorkerGroup) bool {
		return g.Name != api.ControlPlaneGroup && g.Name != api.GatewaysGroup
	})
	request.Hosts = free
	if old := placement.Place(front); old.Feasible {
		rest := request
		rest.Held = old.Assignments
		rest.Taken = func(host string) (api.HostPhase, bool) {
			return api.HostClaimed, slices.ContainsFunc(old.Assignments, func(a placement.Assignment) bool { return a.Host == host })
		}
		if result := placement.Place(rest); result.Feasible {
			return result
		}
	}
	return placement.Place(request)
}

// revive has a cluster that is being brought back start from its snapshot, so that it never serves an empty etcd.
// It changes the allocation and the proposal's CAs, which the caller stores. For any other cluster it does nothing.
func (p *proposal) revive(tx *store.Tx, allocation *record.Draft) error {
	revival := record.Revivals.Get(tx, allocation.Name)
	if revival == nil || p.authorities == nil {
		return nil
	}
	snapshot, keys := record.Snapshots.Get(tx, revival.Snapshot), record.SnapshotKeys.Get(tx, revival.Snapshot)
	if snapshot == nil || keys == nil {
		return &addressing.Refusal{Cluster: p.cluster.Name, Faults: []string{"its snapshot is gone. Delete the cluster, and restore it from another"}}
	}
	p.authorities.Revive(tx, snapshot, keys)
	if err := allocation.OrderRestore(allocation.Steward, protocol.Restore{Digest: snapshot.Status.Digest}); err != nil {
		return err
	}
	// The reboot that the spec last asked for is long done.
	allocation.Reboot = p.cluster.InEffect().Rollout.Reboot
	record.Revivals.Delete(tx, revival.Name)

	var published error
	if former := revival.Former; len(former.Apps) > 0 {
		published = record.Publications.Put(tx, &record.Publication{ObjectMeta: metav1.ObjectMeta{Name: allocation.Name}, Apps: former.Apps, Ports: former.Ports})
	}
	changes := addressing.Changes(revival.Former, allocation.Allocation)
	return errors.Join(published, record.AddEvent(tx, "Cluster", p.cluster, record.Event{
		Warning: len(changes) > 0, Reason: "Restoring",
		Message: "bringing the cluster back from snapshot " + snapshot.Name + ": " + cmp.Or(strings.Join(changes, "; "), "it has its old address and ranges"),
	}))
}

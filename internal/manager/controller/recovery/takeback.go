package recovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"go4.org/netipx"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/backup/escrow"
	"github.com/muster/muster/internal/manager/effective"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/manager/trust"
)

// takeBack writes a seal's records to the store. The plans that follow from them are those that the hosts have, so their UnverifiedHosts then clear by themselves.
//
// Each record has a transaction of its own, and may be written twice. The allocation comes last: until it is there the cluster is held,
// and a second attempt does everything again.
func (s *Routes) takeBack(ctx context.Context, seal *escrow.Contents) error {
	view, err := s.Store.Sync(ctx)
	if err != nil {
		return err
	}
	if _, err := allocationFrom(view, seal); err != nil {
		return err
	}
	var moved []string
	for _, claim := range seal.Allocation.Claims {
		if holds(view, claim) {
			moved = append(moved, claim.Host)
		}
	}
	// The sweeper removes kubeconfigs whose CAs it does not find.
	steps := []func() error{
		func() error { return s.enrol(ctx, seal) },
		func() error { return s.writeSurroundings(ctx, seal) },
		func() error {
			return s.whileLater(ctx, seal, func(tx *store.Tx) error { return record.Authorities.Put(tx, trust.KeepDenials(tx, seal.Authorities)) })
		},
		func() error { return addEach(ctx, s.Store, record.Kubeconfigs, seal.Kubeconfigs...) },
		func() error { return s.release(ctx, seal.Allocation.Name, moved) },
		func() error { return addEach(ctx, s.Store, record.StoredOptions, seal.Options...) },
		func() error { return s.writeApps(ctx, seal) },
		func() error {
			return each(ctx, s.Store, seal.Pinned.Writes(), func(tx *store.Tx, write func(*store.Tx) error) error { return write(tx) })
		},
		func() error {
			return s.whileLater(ctx, seal, func(tx *store.Tx) error { return writeCluster(tx, seal) })
		},
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// whileLater keeps a request that was overtaken from undoing what has happened since.
func (s *Routes) whileLater(ctx context.Context, seal *escrow.Contents, change func(*store.Tx) error) error {
	return s.Store.Update(ctx, func(tx *store.Tx) error {
		if !supersedes(tx, seal.Allocation.Name, seal.EscrowStamp) {
			return nil
		}
		return change(tx)
	})
}

// put writes a copy, since the store takes a record's resourceVersion away and a transaction may run twice.
func put[T any, P interface {
	*T
	store.Object
}](tx *store.Tx, table store.Table[P], object P) error {
	own := *object
	return table.Put(tx, &own)
}

// each runs a transaction for each item. They run side by side, so that they share commits.
func each[T any](ctx context.Context, records *store.Store, items []T, change func(*store.Tx, T) error) error {
	var writers errgroup.Group
	writers.SetLimit(32)
	for _, item := range items {
		writers.Go(func() error { return records.Update(ctx, func(tx *store.Tx) error { return change(tx, item) }) })
	}
	return writers.Wait()
}

// addEach writes the records that the store lacks.
func addEach[T any, P interface {
	*T
	store.Object
}](ctx context.Context, records *store.Store, table store.Table[P], objects ...P) error {
	return each(ctx, records, objects, func(tx *store.Tx, object P) error {
		if object == nil || table.Get(tx, store.KeyOf(object)) != nil {
			return nil
		}
		return put(tx, table, object)
	})
}

func revisionOf(object store.Object) uint64 {
	revision, _ := strconv.ParseUint(object.GetResourceVersion(), 10, 64)
	return revision
}

func joinedInLostTime(view store.View, host escrow.Host) bool {
	return host.Identity.EnrolledAt() > record.Restores.Get(view, record.SiteName).BackupRevision
}

// enrol adds the hosts that joined after the backup, each unverified until it reports. One that the backup had and the store lacks was written off, and stays so.
func (s *Routes) enrol(ctx context.Context, seal *escrow.Contents) error {
	if err := addEach(ctx, s.Store, record.BMCSecrets, seal.Marks...); err != nil {
		return err
	}
	return each(ctx, s.Store, seal.Hosts, func(tx *store.Tx, sealed escrow.Host) error {
		name, known := sealed.Host.Name, record.Identities.Get(tx, sealed.Host.Name)
		backedUp := record.Restores.Get(tx, record.SiteName).BackupRevision
		if !joinedInLostTime(tx, sealed) || known != nil && (known.Key == sealed.Identity.Key || revisionOf(known) > backedUp) {
			return record.TakeBackRevocation(tx, sealed.Identity)
		}
		if record.Hosts.Get(tx, name) == nil {
			host := sealed.Host.DeepCopy()
			host.Status.Phase = api.HostPending
			if err := record.Hosts.Put(tx, host); err != nil {
				return err
			}
		}
		unverified := &record.UnverifiedHost{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if old := record.UnverifiedHosts.Get(tx, name); old != nil {
			unverified.Expected = old.Expected
		}
		return errors.Join(put(tx, record.Identities, sealed.Identity), record.UnverifiedHosts.Put(tx, unverified), record.AddEvent(tx, "Host", record.Hosts.Get(tx, name), record.Event{
			Reason: "Joined", Message: "it joined after the site's backup, and was enrolled again from the sealed records of cluster " + seal.Allocation.Cluster,
		}))
	})
}

// writeSurroundings is for the records that the cluster shares with others. It takes nothing away from what the store has.
func (s *Routes) writeSurroundings(ctx context.Context, seal *escrow.Contents) error {
	// A Tenant from before the backup that the store lacks was deleted, and its tokens must not return with it.
	tenant := seal.Tenant
	if restore := record.Restores.Get(s.Store.Snapshot(), record.SiteName); tenant != nil && restore != nil && tenant.CreationTimestamp.Before(&restore.BackupTaken) {
		tenant = nil
	}
	return errors.Join(
		addEach(ctx, s.Store, record.Namespaces, seal.Namespace),
		addEach(ctx, s.Store, record.Tenants, tenant),
		addEach(ctx, s.Store, record.Releases, seal.Releases...),
		// Whatever was written since the restore has a later revision than any sealed one.
		each(ctx, s.Store, seal.Secrets, func(tx *store.Tx, secret *corev1.Secret) error {
			if old := record.Secrets.Get(tx, store.KeyOf(secret)); record.IsBMCSecret(tx, secret) || old != nil && revisionOf(old) >= revisionOf(secret) {
				return nil
			}
			return put(tx, record.Secrets, secret)
		}),
		each(ctx, s.Store, seal.Hosts, func(tx *store.Tx, sealed escrow.Host) error {
			host := record.Hosts.Get(tx, sealed.Host.Name).DeepCopy()
			if host == nil || !record.IsUnverified(tx, host.Name) {
				return nil
			}
			for key, value := range sealed.Host.Labels {
				metav1.SetMetaDataLabel(&host.ObjectMeta, key, value)
			}
			return record.Hosts.Put(tx, host)
		}))
}

// writeApps gives each App the UID that marks its objects in the cluster. Those that were deleted after the backup go again.
func (s *Routes) writeApps(ctx context.Context, seal *escrow.Contents) error {
	sealed := map[string]*api.App{}
	for app := range record.Apps.Prefix(s.Store.Snapshot(), seal.Cluster.Namespace+"/") {
		if app.Spec.Cluster == seal.Cluster.Name {
			sealed[store.KeyOf(app)] = nil
		}
	}
	for _, app := range seal.Apps {
		sealed[store.KeyOf(app)] = app
	}
	return each(ctx, s.Store, slices.Collect(maps.Keys(sealed)), func(tx *store.Tx, key string) error {
		old, app := record.Apps.Get(tx, key), sealed[key].DeepCopy()
		restored := record.Restores.Get(tx, record.SiteName).CreationTimestamp
		switch {
		case !supersedes(tx, seal.Allocation.Name, seal.EscrowStamp):
			return nil
		case app == nil:
			if old != nil && !restored.Before(&old.CreationTimestamp) {
				record.Apps.Delete(tx, key)
			}
			return nil
		case old != nil && old.UID == app.UID:
			app.Status, app.Generation = old.Status, nextGeneration(old, app, equality.Semantic.DeepEqual(old.Spec, app.Spec))
		}
		return record.Apps.Put(tx, app)
	})
}

// nextGeneration never goes back, and differs from the stored one if the spec does.
func nextGeneration(stored, sealed store.Object, sameSpec bool) int64 {
	if sameSpec {
		return max(stored.GetGeneration(), sealed.GetGeneration())
	}
	return max(stored.GetGeneration()+1, sealed.GetGeneration())
}

func writeCluster(tx *store.Tx, seal *escrow.Contents) error {
	allocation, err := allocationFrom(tx, seal)
	if err != nil {
		return err
	}
	if err := takeServiceAddresses(tx, allocation); err != nil {
		return err
	}
	cluster := seal.Cluster.DeepCopy()
	if old := record.Clusters.Get(tx, allocation.Cluster); old != nil && old.UID == cluster.UID {
		sealed := cluster.Status
		cluster.Generation = nextGeneration(old, cluster, equality.Semantic.DeepEqual(old.Spec, cluster.Spec) && !effective.IsChanged(old, cluster))
		cluster.Status = old.Status
		cluster.Status.Template, cluster.Status.EffectiveSpec = sealed.Template, sealed.EffectiveSpec
	}
	allocation.Annotations = map[string]string{takenBack: fmt.Sprint(backup.SeriesOf(tx).Epoch, " ", seal.Revision)}
	if seal.Publication == nil {
		record.Publications.Delete(tx, allocation.Name)
	} else if err := put(tx, record.Publications, seal.Publication); err != nil {
		return err
	}
	// No Observation would say that the cluster has never run, and so has no volumes. An empty one says that nobody knows.
	if record.Observations.Get(tx, allocation.Name) == nil {
		if err := record.Observations.Put(tx, &record.Observation{ObjectMeta: metav1.ObjectMeta{Name: allocation.Name}}); err != nil {
			return err
		}
	}
	if err := record.TakeBack(tx, allocation, seal.Cluster, cluster); err != nil {
		return err
	}
	return errors.Join(record.Clusters.Put(tx, cluster), record.AddEvent(tx, "Cluster", cluster, record.Event{
		Reason: "TakenBack", Message: "the site was restored from an older backup, and took the cluster back from the sealed records on its hosts",
	}))
}

// holds reports whether an unverified host says that it has a host's claim.
func holds(view store.View, claim record.Claim) bool {
	unverified := record.UnverifiedHosts.Get(view, claim.Host)
	return unverified != nil && unverified.Holding != nil && unverified.Holding.Claim == claim.UID
}

// allocationFrom returns the sealed allocation, less the hosts that have gone elsewhere, or says what is in its way. A seal may be an old one
// that a tenant kept, so it takes a host from another cluster only if the host itself says the same, and an address only if no host of that cluster has it.
func allocationFrom(view store.View, seal *escrow.Contents) (*record.Allocation, error) {
	next := seal.Allocation.Edit()
	var obstacles []string
	object := func(format string, args ...any) { obstacles = addOnce(obstacles, fmt.Sprintf(format, args...)) }
	if old := record.Clusters.Get(view, next.Cluster); old != nil && old.UID != seal.Cluster.UID && record.AllocationFor(view, old) != nil {
		object("The store has another cluster of that name, with hosts: delete that first")
	}
	for _, prefix := range next.SiteWide() {
		for _, held := range record.HeldRanges(view, netipx.RangeOfPrefix(prefix)) {
			switch {
			case held.Allocation.Name == next.Name, hasLetGo(view, held.Allocation, held.Prefix):
			case slices.ContainsFunc(held.Allocation.Addresses.Held, isAt(held.Prefix)):
				object("The store has %s in a Service of cluster %s, whose hosts may still announce it: bring them all back, or delete that Service", held.Prefix.Addr(), held.Allocation.Cluster)
			default:
				object("The store has %s in cluster %s: if that was deleted after the backup, delete it again", held.Prefix, held.Allocation.Cluster)
			}
		}
	}
	newcomers := map[string]bool{}
	for _, host := range seal.Hosts {
		newcomers[host.Host.Name] = joinedInLostTime(view, host)
	}
	next.Claims = slices.DeleteFunc(next.Claims, func(claim record.Claim) bool {
		other, there := record.HolderOf(view, claim.Host)
		elsewhere, unverified := other != nil && other.Name != next.Name, record.UnverifiedHosts.Get(view, claim.Host)
		switch {
		case holds(view, claim):
			if elsewhere && there.IsControlPlane() {
				object("The store has %s in the control plane of cluster %s: accept or delete that first", claim.Host, other.Cluster)
			}
			return false
		case record.Hosts.Get(view, claim.Host) == nil:
			return !newcomers[claim.Host]
		case !elsewhere && (unverified == nil || unverified.Holding == nil):
			return false
		case unverified != nil && !unverified.Heard && !claim.IsWiping():
			object("The store has %s in cluster %s, and it has not reported: bring it back, or accept that cluster first, or run `muster host forget %[1]s`", claim.Host, other.Cluster)
		case claim.IsControlPlane():
			object("Its sealed records have %s in its control plane, and that host has gone to another cluster: bring back a control-plane host with later ones", claim.Host)
		}
		return true
	})
	if len(next.Claims) < len(seal.Allocation.Claims) {
		next.PlaceAgain()
	}
	if len(obstacles) > 0 {
		return nil, route.Errorf(http.StatusConflict, "cluster %s cannot be taken back yet. %s", next.Cluster, strings.Join(obstacles, ". "))
	}
	return next, nil
}

// release takes hosts from any other cluster that the store has them in, on their word that they now run the cluster with this UID. Nothing is wiped.
func (s *Routes) release(ctx context.Context, uid string, hosts []string) error {
	return each(ctx, s.Store, hosts, func(tx *store.Tx, host string) error {
		other, claim := record.HolderOf(tx, host)
		unverified := record.UnverifiedHosts.Get(tx, host)
		if other == nil || other.Name == uid || claim.IsControlPlane() || unverified == nil || unverified.Holding == nil || unverified.Holding.ClusterUID != uid {
			return nil
		}
		return record.Surrender(tx, other, host)
	})
}

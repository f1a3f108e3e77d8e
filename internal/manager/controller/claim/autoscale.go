package claim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

const (
	// forgetAfter is how long a kind of pod must have been gone before a group grows for it again, where that did not help.
	forgetAfter = time.Hour
	mostGrowths = 64
	// mostCrowded is how often a group grows for a pod whose new host is then partly taken by others.
	mostCrowded = 3
	// retryEvery is how often pods that get no host are tried again.
	retryEvery = 5 * time.Second
)

// Autoscaler sizes the groups that have autoscale. It is keyed by the Cluster's key, and owns Scalings and those groups' counts in the spec in effect.
// A count rises only in the transaction that claims its hosts, so it never asks for what the site cannot give.
type Autoscaler struct {
	Store *store.Store

	free freeHosts
	// shares has each namespace's share of the time.
	shares map[string]*scalingShare
}

type scalingShare struct {
	budget
	notBefore time.Time
}

func (a *Autoscaler) shareOf(namespace string) *scalingShare {
	if a.shares == nil {
		a.shares = map[string]*scalingShare{}
	}
	if a.shares[namespace] == nil {
		a.shares[namespace] = &scalingShare{budget: newBudget()}
	}
	return a.shares[namespace]
}

// Declare implements controller.Reconciler.
func (a *Autoscaler) Declare() controller.Declaration {
	claims := new(Reconciler).Declare()
	reads := []controller.Input{
		controller.Keys(autoscaledBy, record.Clusters.Kind, record.Allocations.Kind, record.Observations.Kind),
		controller.SameKey(record.Scalings.Kind),
	}
	for _, input := range claims.Reads {
		reads = append(reads, controller.Consults(input.Kinds...))
	}
	return controller.Declaration{Name: "autoscaling", Held: controller.WithItsCluster, Reads: reads, Owns: append(claims.Owns, record.Scalings.Kind)}
}

func autoscaledBy(view store.View, change store.Change) []string {
	key := change.Key
	if change.Kind != record.Clusters.Kind {
		key = cmp.Or(record.Allocations.Get(view, key), &record.Allocation{}).Cluster
	}
	if cluster := record.Clusters.Get(view, key); cluster != nil && cluster.InEffect().Autoscales() || record.Scalings.Get(view, key) != nil {
		return []string{key}
	}
	return nil
}

// Reconcile implements controller.Reconciler.
func (a *Autoscaler) Reconcile(ctx context.Context, key string, queue controller.Queue) error {
	view, now := a.Store.Snapshot(), time.Now()
	cluster := record.Clusters.Get(view, key)
	if cluster == nil || cluster.DeletionTimestamp != nil || !cluster.InEffect().Autoscales() {
		return a.Store.Decide(ctx, func(tx *store.Tx) error {
			record.Scalings.Delete(tx, key)
			return nil
		})
	}
	s := newScaler(view, cluster)
	if s == nil {
		return nil
	}
	if wake := s.judgeGrowths(now); !wake.IsZero() {
		queue.AddAfter(key, wake.Sub(now))
	}
	err := a.scale(ctx, s, queue)
	if errors.Is(err, errStale) {
		queue.AddAfter(key, gather)
		return nil
	}
	return err
}

func (a *Autoscaler) scale(ctx context.Context, s *scaler, queue controller.Queue) error {
	key := store.KeyOf(s.cluster)
	if len(s.load.Pending) == 0 {
		s.scaling.Obstacle = ""
	} else {
		share, began := a.shareOf(s.cluster.Namespace), time.Now()
		if began.Before(share.notBefore) {
			queue.AddAfter(key, share.notBefore.Sub(began))
			return nil
		}
		s.watch = stopwatch{began}
		grown, err := s.grow(ctx, a.Store, a.free.in(s.view))
		if share.notBefore = share.spend(time.Now(), s.watch.took()); grown || err != nil {
			return err
		}
		queue.AddAfter(key, retryEvery)
	}
	return a.Store.Decide(ctx, func(tx *store.Tx) error {
		if host := s.needless(); host != nil {
			if err := s.resize(tx, host.Group, -1, host.Host); err != nil {
				return err
			}
			if err := record.AddEvent(tx, "Cluster", s.cluster, record.Event{Reason: "Shrinking", Message: fmt.Sprintf("group %s has no need of %s, and gives it back", host.Group, host.Host)}); err != nil {
				return err
			}
		} else if i := slices.IndexFunc(s.cluster.InEffect().Workers, s.namesHostThatHasLeft); i >= 0 {
			if err := s.resize(tx, s.cluster.InEffect().Workers[i].Name, 0); err != nil {
				return err
			}
		}
		return s.remember(tx)
	})
}

// scaler is one step of one cluster's autoscaling.
type scaler struct {
	view       *store.Snapshot
	cluster    *api.Cluster
	allocation *record.Allocation
	load       *protocol.Load
	// scaling is the scaler's own.
	scaling record.Scaling
	watch   stopwatch
}

// newScaler returns nil while no step may be taken: what is known of the pods must be current, and the last step finished.
func newScaler(view *store.Snapshot, cluster *api.Cluster) *scaler {
	allocation, seen := record.AllocationFor(view, cluster), record.Observations.Get(view, string(cluster.UID))
	if allocation == nil || cluster.Spec.Paused || !record.IsPlaced(view, allocation, cluster) ||
		seen == nil || seen.Report.Load == nil || seen.Report.Load.Settling || seen.Steward != allocation.Steward || !record.IsConnected(record.Hosts.Get(view, seen.Steward)) {
		return nil
	}
	for _, claim := range allocation.Claims {
		if claim.IsNode() && claim.IsJoining() && (claim.IsBooting() || record.IsConnected(record.Hosts.Get(view, claim.Host))) {
			return nil
		}
	}
	s := &scaler{view: view, cluster: cluster, allocation: allocation, load: seen.Report.Load}
	s.scaling = *cmp.Or(record.ScalingOf(view, cluster), &record.Scaling{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: cluster.Name}, Cluster: cluster.UID})
	s.scaling.Growths = slices.Clone(s.scaling.Growths)
	return s
}

// settingsOf changes with what a user may do to mend a growth that was in vain.
func settingsOf(spec *api.ClusterSpec, group string) string {
	own := ptr.Deref(spec.Worker(group), api.WorkerGroup{})
	own.Count, own.RemoveFirst = 0, nil
	return protocol.DigestOf([]any{own, spec.Manifests})
}

// judgeGrowths forgets the growth that has helped, or that other pods have filled. It returns when the next is due to be forgotten.
func (s *scaler) judgeGrowths(now time.Time) (wake time.Time) {
	var kept []record.Growth
	for _, past := range s.scaling.Growths {
		isAdded := func(node string) bool { return slices.Contains(past.Hosts, node) }
		switch i := slices.IndexFunc(s.load.Pending, func(d protocol.Demand) bool { return d.Key == past.Demand }); {
		case past.Settings != settingsOf(s.cluster.InEffect(), past.Group), i < 0 && slices.Contains(s.load.Placed, past.Demand):
		case i >= 0 && slices.ContainsFunc(s.load.Pending[i].On, isAdded):
			kept = slices.DeleteFunc(kept, past.IsLike)
		case i >= 0 && (past.InVain || slices.ContainsFunc(s.load.Pending[i].Unused, isAdded)):
			past.InVain, past.GoneSince = true, time.Time{}
			kept = append(kept, past)
		case i >= 0 && slices.ContainsFunc(s.load.Pending[i].Crowded, isAdded):
			past.InVain = len(kept)-len(slices.DeleteFunc(slices.Clone(kept), past.IsLike))+1 >= mostCrowded
			kept = append(kept, past)
		case i < 0 && past.InVain:
			if past.GoneSince = cmp.Or(past.GoneSince, now); now.Sub(past.GoneSince) < forgetAfter {
				kept, wake = append(kept, past), now.Add(forgetAfter/4)
			}
		}
	}
	s.scaling.Growths = kept
	return wake
}

func (s *scaler) remember(tx *store.Tx) error {
	scaling := s.scaling
	scaling.Growths = scaling.Growths[max(0, len(scaling.Growths)-mostGrowths):]
	if old := record.ScalingOf(tx, s.cluster); len(scaling.Growths) == 0 && scaling.Obstacle == "" {
		record.Scalings.Delete(tx, store.KeyOf(s.cluster))
	} else if old == nil || !reflect.DeepEqual(*old, scaling) {
		return record.Scalings.Put(tx, &scaling)
	}
	return nil
}

// resized returns a cluster with a group's count changed. leaving are the hosts that go for that.
// Those that are being given back already stay named, since that is what keeps their drains from pods that must not be evicted.
func (s *scaler) resized(cluster *api.Cluster, group string, by int32, leaving ...string) *api.Cluster {
	next := new(*cluster)
	next.Generation, next.Status.EffectiveSpec = cluster.Generation+1, cluster.InEffect().DeepCopy()
	changed := next.Status.EffectiveSpec.Worker(group)
	changed.Count, changed.RemoveFirst = changed.Count+by, append(slices.DeleteFunc(changed.RemoveFirst, s.isNotLeaving), leaving...)
	return next
}

func (s *scaler) isNotLeaving(host string) bool {
	claim := s.allocation.ClaimOn(host)
	return claim == nil || !claim.IsLeaving()
}

func (s *scaler) namesHostThatHasLeft(group api.WorkerGroup) bool {
	return group.Autoscale != nil && slices.ContainsFunc(group.RemoveFirst, func(host string) bool { return s.allocation.ClaimOn(host) == nil })
}

func (s *scaler) resize(tx *store.Tx, group string, by int32, leaving ...string) error {
	now := record.Clusters.Get(tx, store.KeyOf(s.cluster))
	if now == nil || now.UID != s.cluster.UID || now.Generation != s.cluster.Generation || now.DeletionTimestamp != nil || record.AllocationFor(tx, now) != s.allocation {
		return errStale
	}
	return record.Clusters.Put(tx, s.resized(now, group, by, leaving...))
}

// needless returns the next host to give back, or nil. Hosts go one at a time, and only from a cluster in which nothing else moves.
func (s *scaler) needless() *record.Claim {
	if !meta.IsStatusConditionTrue(s.cluster.Status.Conditions, api.ClusterReady) || slices.ContainsFunc(s.allocation.Claims, func(c record.Claim) bool {
		return (c.IsLeaving() || c.IsUpdating()) && record.IsConnected(record.Hosts.Get(s.view, c.Host)) || c.IsBooting()
	}) {
		return nil
	}
	for _, name := range s.load.Needless {
		claim := s.allocation.ClaimOn(name)
		if claim == nil || !claim.IsNode() || !claim.IsStaying() || claim.IsKept() || claim.IsParked() || record.VolumesOf(s.view, s.allocation, *claim).Any() {
			continue
		}
		if group := s.cluster.InEffect().Worker(claim.Group); group != nil && group.Autoscale != nil && group.Count > group.Autoscale.Min {
			return claim
		}
	}
	return nil
}

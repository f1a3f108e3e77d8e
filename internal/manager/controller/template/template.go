// Package template rolls each ClusterTemplate out to its clusters. It owns a template's status, revisions and rollout,
// and of a Cluster only the pin, the spec in effect and the generation. It stores the steps that package waves decides.
package template

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/admission"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/effective"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/waves"
)

// gather lets a burst of changes to a template's clusters cost one run.
const gather = 100 * time.Millisecond

// Reconciler is keyed by the template's name.
type Reconciler struct {
	Store *store.Store

	// changes has a changeCache for each template, and digests what is known of each Secret that one has named.
	changes, digests sync.Map
}

// Declare implements controller.Reconciler.
func (r *Reconciler) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "templates", Workers: 4,
		Reads: []controller.Input{
			controller.On(record.Templates, func(c controller.Change[*api.ClusterTemplate]) {
				if c.IsNewSpec() || c.After.Status.ObservedGeneration == api.NotObserved {
					c.Add(c.Key)
				}
			}),
			controller.SameKey(record.TemplateRollouts.Kind),
			controller.On(record.TemplateRevisions, func(c controller.Change[*record.TemplateRevision]) { c.Add(c.Object.Namespace) }),
			controller.On(record.TemplateSecrets, func(c controller.Change[*corev1.Secret]) { c.Add(c.Object.Labels[labelTemplate]) }),
			controller.On(record.Clusters, func(c controller.Change[*api.Cluster]) {
				for _, cluster := range []*api.Cluster{c.Before, c.After} {
					if cluster != nil && cluster.Spec.Template != "" {
						c.AddAfter(cluster.Spec.Template, gather)
					}
				}
			}),
			controller.Keys(usersOfSecret, record.Secrets.Kind, record.BMCSecrets.Kind),
			controller.Keys(everyTemplate, record.Restores.Kind, record.UnverifiedHosts.Kind, record.Releases.Kind, record.Images.Kind),
			controller.Consults(record.Hosts.Kind, record.Revivals.Kind, record.Observations.Kind, record.ClusterOrders.Kind),
		},
		Owns: []*store.Kind{record.Templates.Kind, record.TemplateRevisions.Kind, record.TemplateSecrets.Kind, record.TemplateRollouts.Kind, record.Clusters.Kind, record.Allocations.Kind},
	}
}

func everyTemplate(view store.View, _ store.Change) (names []string) {
	for template := range record.Templates.All(view) {
		names = append(names, template.Name)
	}
	return names
}

// errStale means that a step was worked out on records that have changed since. That change queues the template again.
var errStale = errors.New("the step is stale")

// Reconcile implements controller.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, name string, queue controller.Queue) error {
	var err error
	if template := record.Templates.Get(r.Store.Snapshot(), name); template != nil {
		err = r.follow(ctx, template, queue)
	} else {
		r.changes.Delete(name)
	}
	if errors.Is(err, errStale) {
		queue.AddAfter(name, gather)
		return nil
	}
	return cmp.Or(err, r.prune(ctx, name, queue))
}

func (r *Reconciler) follow(ctx context.Context, template *api.ClusterTemplate, queue controller.Queue) error {
	unready, err := r.revise(ctx, template)
	if err != nil {
		return err
	}
	view, now := r.Store.Snapshot(), time.Now()
	cache, _ := r.changes.LoadOrStore(template.Name, &changeCache{})
	s := newSurvey(view, template, record.RolloutOf(view, template), nil, cache.(*changeCache))
	outcome := waves.Outcome{Reason: api.ReasonSecretMissing, Message: unready}
	if unready == "" {
		outcome = waves.Next(&s.fleet, now)
	}
	var wake time.Time
	if err := r.Store.Decide(ctx, func(tx *store.Tx) (err error) {
		wake, err = s.store(tx, outcome, now)
		return err
	}); err != nil {
		return err
	}
	for _, at := range []time.Time{outcome.Wake, wake, s.wake} {
		if !at.IsZero() {
			queue.AddAfter(template.Name, at.Sub(now))
		}
	}
	var writers errgroup.Group
	writers.SetLimit(64)
	for _, cluster := range s.newcomers {
		writers.Go(func() error {
			return r.Store.Decide(ctx, func(tx *store.Tx) error { return welcome(tx, store.KeyOf(cluster)) })
		})
	}
	for _, c := range outcome.Move {
		writers.Go(func() error { return r.Store.Decide(ctx, func(tx *store.Tx) error { return s.move(tx, c) }) })
	}
	return writers.Wait()
}

// store writes the rollout's progress and the template's status. It returns when the status may change by itself.
func (s *survey) store(tx *store.Tx, outcome waves.Outcome, now time.Time) (wake time.Time, err error) {
	old := record.Templates.Get(tx, s.template.Name)
	if old == nil || old.UID != s.template.UID || old.Generation != s.template.Generation ||
		old.Status.ObservedGeneration != s.template.Status.ObservedGeneration || record.RolloutOf(tx, old) != s.rollout {
		return wake, errStale
	}
	template := old.DeepCopy()
	status := &template.Status
	if s.rollout != nil {
		rollout := *s.rollout
		if rollout.Progress = s.fleet.Progress; rollout.Done && rollout.Stable != rollout.Target {
			rollout.Previous, rollout.Stable = rollout.Stable, rollout.Target
		}
		if err := record.TemplateRollouts.Put(tx, &rollout); err != nil {
			return wake, err
		}
		status.Revision, status.StableRevision = s.target.Number, rollout.Revision(tx, rollout.Stable).Number
	}
	status.ObservedGeneration, status.Wave = template.Generation, outcome.Wave
	status.Clusters, status.Updated = s.count()
	rolledOut := metav1.Condition{Type: api.ClusterRolledOut, Status: metav1.ConditionFalse, Reason: outcome.Reason, Message: outcome.Message, ObservedGeneration: template.Generation}
	if outcome.Reason == api.ReasonReady {
		rolledOut.Status = metav1.ConditionTrue
	}
	was := *cmp.Or(meta.FindStatusCondition(status.Conditions, api.ClusterRolledOut), &metav1.Condition{})
	record.SetCondition(&status.Conditions, rolledOut)
	wake = record.SetProgress(&status.Conditions, rolledOut, patience[outcome.Reason], now)
	if equality.Semantic.DeepEqual(&old.Status, status) {
		return wake, nil
	}
	if was.Reason != outcome.Reason && outcome.Reason != api.ReasonProgressing {
		err = record.AddEvent(tx, "ClusterTemplate", template, record.Event{Warning: patience[outcome.Reason] > 0, Reason: outcome.Reason, Message: outcome.Message})
	}
	return wake, cmp.Or(err, record.Templates.Put(tx, template))
}

// patience has the reasons that need somebody to act. A Secret may be the next thing in the same file; a cluster has had its own time.
var patience = map[string]time.Duration{api.ReasonSecretMissing: 5 * time.Second, api.ReasonHalted: 1, api.ReasonBlocked: 1}

// welcome gives a new cluster its first revision. The cluster's own controller says why one cannot have it.
func welcome(tx *store.Tx, key string) error {
	cluster := record.Clusters.Get(tx, key)
	if cluster == nil || !cluster.AwaitsTemplate() || cluster.DeletionTimestamp != nil {
		return nil
	}
	revision := effective.ForNewcomer(tx, cluster, true)
	if revision == nil {
		return nil
	}
	if next, refused := admission.Move(tx, cluster, revision); refused == nil {
		return record.Clusters.Put(tx, next)
	}
	return nil
}

// move gives a cluster the revision, unless an order or a change to the cluster has come between.
func (s *survey) move(tx *store.Tx, c *waves.Cluster) error {
	rollout, cluster, seen := record.TemplateRollouts.Get(tx, s.template.Name), record.Clusters.Get(tx, c.Key), s.clusters[c]
	if template := record.Templates.Get(tx, s.template.Name); template == nil || template.Generation != s.template.Generation ||
		rollout == nil || rollout.Target != s.rollout.Target || rollout.Paused || rollout.Halt != (waves.Halt{}) ||
		cluster == nil || cluster.UID != seen.UID || cluster.Generation != seen.Generation || cluster.DeletionTimestamp != nil || record.Held(tx, cluster) {
		return errStale
	}
	next, refused := admission.Move(tx, cluster, s.target)
	if change := changeOf(tx, cluster, next); change > c.Change {
		s.cache.forget(c.Key)
		return errStale
	} else if refused != nil && record.AllocationFor(tx, cluster) != nil {
		return s.refuse(tx, rollout, c.Key, refused)
	} else if refused != nil {
		// A cluster without hosts holds nobody up.
		next.Status.EffectiveSpec, next.Status.Template = nil, &api.TemplatePin{Name: s.template.Name, Zeros: cluster.Status.Template.Zeros}
	} else if change != waves.Nominal {
		next.Status.Template.Move = api.MoveUnderWay
		message := fmt.Sprintf("it takes up revision %d of template %s", s.target.Number, s.template.Name)
		if version := next.Status.Template.Version; version != "" {
			message += ", at " + version
		}
		if err := cmp.Or(admission.AdmitVolumes(tx, "", cluster, next), record.AddEvent(tx, "Cluster", cluster, record.Event{Reason: "TemplateChanged", Message: message})); err != nil {
			return err
		}
	}
	return record.Clusters.Put(tx, next)
}

func (s *survey) refuse(tx *store.Tx, rollout *record.TemplateRollout, cluster string, why error) error {
	if s.isSkipped(cluster) {
		return nil
	}
	next, cause := *rollout, fmt.Sprintf("the revision would make it invalid: %.1000v", why)
	if !rollout.Undo && !rollout.Done {
		next.Halt = waves.Halt{Cluster: cluster, Cause: cause}
		return record.TemplateRollouts.Put(tx, &next)
	}
	// The other clusters need their way back; and one that comes late says nothing against a revision that has passed every wave.
	next.Skipped = slices.Compact(slices.Sorted(slices.Values(append(slices.Clone(next.Skipped), cluster))))
	return cmp.Or(record.TemplateRollouts.Put(tx, &next), record.AddEvent(tx, "ClusterTemplate", s.template, record.Event{
		Warning: true, Reason: "Skipped", Message: fmt.Sprintf("cluster %s is left as it is, since %s", cluster, cause),
	}))
}

package template

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/admission"
	"github.com/muster/muster/internal/manager/effective"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/waves"
)

// survey is one template's records, gathered once.
type survey struct {
	view     store.View
	template *api.ClusterTemplate
	// rollout and target are nil until the template has a revision.
	rollout  *record.TemplateRollout
	target   *record.TemplateRevision
	fleet    waves.Fleet
	clusters map[*waves.Cluster]*api.Cluster
	// newcomers have no revision yet.
	newcomers []*api.Cluster
	cache     *changeCache
	// wake, unless zero, is when time alone changes a cluster's health.
	wake time.Time
}

// newSurvey takes the rollout's own target if target is nil.
func newSurvey(view store.View, template *api.ClusterTemplate, rollout *record.TemplateRollout, target *record.TemplateRevision, cache *changeCache) *survey {
	s := &survey{view: view, template: template, rollout: rollout, target: target, clusters: map[*waves.Cluster]*api.Cluster{}, cache: cache}
	if rollout == nil {
		return s
	}
	if target == nil {
		s.target = rollout.Revision(view, rollout.Target)
	}
	sorter := effective.NewSorter(template)
	s.fleet = waves.Fleet{Progress: rollout.Progress, Template: template.Name, Revision: s.target.Number, Waves: sorter.Waves}
	cache.keepFor(s.target.Name)
	for cluster := range record.ClustersOfTemplate(view, template.Name) {
		switch {
		case cluster.DeletionTimestamp != nil:
		case isBeingBroughtBack(view, cluster):
			// It must start as its snapshot has it. After that it goes like any that is late.
		case cluster.AwaitsTemplate():
			s.newcomers = append(s.newcomers, cluster)
		default:
			c := s.observe(cluster)
			c.Wave, s.clusters[c], s.fleet.Clusters = sorter.WaveOf(cluster), cluster, append(s.fleet.Clusters, c)
		}
	}
	// A cluster that is on its way through several versions finishes before the next begins.
	rank := func(c *waves.Cluster) int {
		if s.clusters[c].Status.Template.ID == s.target.Name {
			return 2 * c.Wave
		}
		return 2*c.Wave + 1
	}
	slices.SortStableFunc(s.fleet.Clusters, func(a, b *waves.Cluster) int { return rank(a) - rank(b) })
	switch resume := fmt.Sprintf("`muster rollout resume template/%s`", template.Name); {
	case rollout.Epoch != record.Epoch(view):
		s.fleet.Paused = "the site was restored from a backup, and this template may be older than what its clusters run. Apply the latest template and its Secrets, and then run " + resume
	case rollout.Paused:
		s.fleet.Paused = "the rollout is paused. Run " + resume
	}
	return s
}

func isBeingBroughtBack(view store.View, cluster *api.Cluster) bool {
	if allocation := record.AllocationFor(view, cluster); allocation != nil {
		return cluster.Annotations[api.AnnotationRestoredFrom] != "" &&
			!slices.ContainsFunc(allocation.Claims, func(claim record.Claim) bool { return claim.IsControlPlane() && claim.IsSetUp() })
	}
	return record.Revivals.Get(view, string(cluster.UID)) != nil
}

func (s *survey) observe(cluster *api.Cluster) *waves.Cluster {
	pin, spec := cluster.Status.Template, cluster.InEffect()
	c := &waves.Cluster{Key: store.KeyOf(cluster), Busy: pin.Move == api.MoveUnderWay, Paused: spec.Paused || record.Held(s.view, cluster), Maintenance: spec.Maintenance}
	// A version that stands in for the template's is left once it has rolled out. One that hosts have overtaken is left at once.
	hasNextStep := pin.Version != "" && !c.Busy && !effective.IsAhead(cluster, s.target)
	isOvertaken := cluster.Spec.Version == "" && spec.Version != "" && api.VersionObjection(cluster.Status.Version, effective.Newest(cluster), spec.Version) != ""
	if pin.ID != s.target.Name {
		c.Change = s.cache.get(cluster, func() waves.Change { return changeOf(s.view, cluster, effective.At(s.view, cluster, s.target)) })
	} else if hasNextStep || isOvertaken {
		// Where there is no way on, the move says why.
		if next, refused := admission.Move(s.view, cluster, s.target); refused != nil || !equality.Semantic.DeepEqual(next.Status.Template, pin) {
			c.Change = max(changeOf(s.view, cluster, next), waves.Nominal)
		}
	}
	if pin.Move != "" {
		c.Health, c.Why = s.healthOf(cluster)
	}
	return c
}

// addOnGrace lets a DaemonSet start on a new node, or a pod move, without the soak beginning again.
const addOnGrace = time.Minute

// healthOf blames a template for anything that stalls its change. After that only an outage counts, and not what the tenant has asked for since.
func (s *survey) healthOf(cluster *api.Cluster) (waves.Health, string) {
	conditions := cluster.Status.Conditions
	if cluster.Status.ObservedGeneration != cluster.Generation {
		return waves.Healthy, "waiting for its manager"
	}
	stalled, addOns := meta.FindStatusCondition(conditions, api.Stalled), meta.FindStatusCondition(conditions, api.ClusterAddOnsReady)
	hasArrived, lacksAddOns := cluster.Status.Template.Move == api.MoveDone, addOns != nil && addOns.Status == metav1.ConditionFalse
	if stalled == nil && hasArrived && lacksAddOns {
		if due := addOns.LastTransitionTime.Add(addOnGrace); time.Now().After(due) {
			return waves.Troubled, addOns.Message
		} else if s.wake.IsZero() || due.Before(s.wake) {
			s.wake = due
		}
	}
	switch {
	case stalled == nil || hasArrived && !lacksAddOns && meta.IsStatusConditionTrue(conditions, api.ClusterReady):
		return waves.Healthy, cmp.Or(meta.FindStatusCondition(conditions, api.ClusterRolledOut), &metav1.Condition{}).Message
	case stalled.Status == metav1.ConditionTrue:
		return waves.Failed, stalled.Message
	}
	return waves.Troubled, stalled.Message
}

// changeOf says what a move means. Only fields that are known to restart and drain nothing are harmless.
func changeOf(view store.View, before, after *api.Cluster) waves.Change {
	if before.Generation == after.Generation || record.AllocationFor(view, before) == nil {
		return waves.Nominal
	}
	was, is := before.InEffect(), after.InEffect().DeepCopy()
	is.Backup, is.Rollout, is.Maintenance, is.ClusterGuards, is.JumpHost = was.Backup, was.Rollout, was.Maintenance, was.ClusterGuards, was.JumpHost
	is.ControlPlane.Standby, is.ControlPlane.Repair = was.ControlPlane.Standby, was.ControlPlane.Repair
	is.Workers = slices.DeleteFunc(is.Workers, func(group api.WorkerGroup) bool { return was.Worker(group.Name) == nil && len(was.Workers) > 0 })
	for i := range is.Workers {
		if group, former := &is.Workers[i], was.Worker(is.Workers[i].Name); former != nil && group.Count >= former.Count {
			group.Count, group.Standby, group.Autoscale, group.Repair = former.Count, former.Standby, former.Autoscale, former.Repair
		}
	}
	if equality.Semantic.DeepEqual(was, is) {
		return waves.Harmless
	}
	return waves.Disruptive
}

func (s *survey) isSkipped(cluster string) bool { return slices.Contains(s.fleet.Skipped, cluster) }

func (s *survey) count() (all, updated int32) {
	for _, c := range s.fleet.Clusters {
		if c.Change == waves.None && !c.Busy {
			updated++
		}
	}
	return int32(len(s.fleet.Clusters) + len(s.newcomers)), updated
}

// changeCache spares each run the merging of every cluster that waits.
type changeCache struct {
	mu       sync.Mutex
	revision string
	known    map[string]knownChange
}

type knownChange struct {
	uid        types.UID
	generation int64
	change     waves.Change
}

func (c *changeCache) keepFor(revision string) {
	if c.known == nil || c.revision != revision {
		c.revision, c.known = revision, map[string]knownChange{}
	}
}

func (c *changeCache) get(cluster *api.Cluster, work func() waves.Change) waves.Change {
	key := store.KeyOf(cluster)
	if known := c.known[key]; known.uid != cluster.UID || known.generation != cluster.Generation {
		c.known[key] = knownChange{cluster.UID, cluster.Generation, work()}
	}
	return c.known[key].change
}

// forget is the only method that may be called beside itself.
func (c *changeCache) forget(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.known, key)
}

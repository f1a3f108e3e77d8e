// Package effective works out the spec that a cluster runs by, from its own, its template's revision and autoscaling's counts.
// The API, admission and the fleet's rollout all ask it, so what a user is told beforehand is what happens.
package effective

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/waves"
)

// Resolve sets the pin and the spec in effect of a cluster that a user writes. old is nil for a new one.
// A cluster keeps its revision for as long as it names the same template.
func Resolve(view store.View, cluster, old *api.Cluster) {
	var revision *record.TemplateRevision
	if old != nil && old.Spec.Template == cluster.Spec.Template {
		revision = record.PinnedBy(view, old)
	}
	if revision == nil && cluster.Spec.Template != "" {
		pin := cluster.EditPin()
		*pin = api.TemplatePin{Name: cluster.Spec.Template, Zeros: pin.Zeros}
		// Admission refuses a template that is not the tenant's, and no other refusal may tell what is in it.
		if old != nil && old.Spec.Template == cluster.Spec.Template || record.MayUseTemplate(record.Tenants.Get(view, cluster.Namespace), cluster.Spec.Template) {
			revision = ForNewcomer(view, cluster, old == nil || old.AwaitsTemplate())
		}
	}
	settle(view, cluster, old, revision, false)
}

// ForNewcomer returns the revision for a cluster that has none of its template, or nil. One that is new waits for a template that has just changed.
func ForNewcomer(view store.View, cluster *api.Cluster, isNew bool) *record.TemplateRevision {
	template := record.Templates.Get(view, cluster.Spec.Template)
	rollout := record.RolloutOf(view, template)
	switch {
	case rollout == nil || isNew && template.Status.ObservedGeneration != template.Generation:
		return nil
	case NewSorter(template).WaveOf(cluster) < rollout.Passed && rollout.Halt == waves.Halt{}:
		return rollout.Revision(view, rollout.Target)
	}
	return rollout.Revision(view, rollout.Stable)
}

// At returns a copy of a cluster as it would be with a revision, or with the next step towards that revision's version.
func At(view store.View, cluster *api.Cluster, revision *record.TemplateRevision) *api.Cluster {
	next := new(*cluster)
	settle(view, next, cluster, revision, true)
	if IsChanged(cluster, next) {
		next.Generation++
	}
	return next
}

// IsChanged reports whether two versions of a cluster run by different specs.
func IsChanged(before, after *api.Cluster) bool {
	return before.AwaitsTemplate() != after.AwaitsTemplate() || !equality.Semantic.DeepEqual(before.InEffect(), after.InEffect())
}

func settle(view store.View, cluster, old *api.Cluster, revision *record.TemplateRevision, advance bool) {
	var spec *api.ClusterSpec
	switch {
	case cluster.Spec.Template == "":
		if cluster.Status.Template = nil; cluster.Spec.Autoscales() {
			spec = cluster.Spec.DeepCopy()
		}
	case revision != nil:
		pin := cluster.EditPin()
		pin.Revision, pin.ID, pin.Locked = revision.Number, revision.Name, revision.Locked
		spec = api.Overlay(&revision.Cluster, revision.Locked, &cluster.Spec, pin.Zeros)
		if cluster.Spec.Version != "" && !api.IsLocked(pin.Locked, "version") {
			pin.Version = ""
		} else if advance || pin.Version == "" {
			pin.Version = detour(view, cluster, spec.Version)
		}
		spec.Version = cmp.Or(pin.Version, spec.Version)
		if old != nil && spec.Backup.Keep == 0 && old.InEffect().Backup.Kept() > spec.Backup.Kept() {
			// Falling back to the default would prune snapshots.
			spec.Backup.Keep = old.InEffect().Backup.Keep
		}
	}
	if cluster.Status.EffectiveSpec = spec; spec != nil {
		keepCounts(spec, old)
	}
}

// KeepBackup carries over what an update omits. Falling back to the defaults would prune snapshots that the cluster has kept.
func KeepBackup(spec, old *api.ClusterSpec) {
	is, was := &spec.Backup, old.Backup
	is.Every, is.Keep = cmp.Or(is.Every, was.Every), cmp.Or(is.Keep, was.Keep)
}

// keepCounts leaves each group with autoscale as large as it is, within its limits.
func keepCounts(spec *api.ClusterSpec, old *api.Cluster) {
	for i := range spec.Workers {
		group := &spec.Workers[i]
		if group.Autoscale == nil {
			continue
		}
		if old != nil && old.Status.Version != "" {
			if was := old.InEffect().Worker(group.Name); was != nil {
				group.Count, group.RemoveFirst = was.Count, slices.Clone(was.RemoveFirst)
			}
		}
		group.Count = max(min(group.Count, group.Autoscale.Max), group.Autoscale.Min)
	}
}

// Draft returns the revision that a template's spec would make, for trying it out. Copies that have yet to be made are missing.
func Draft(view store.View, template *api.ClusterTemplate) *record.TemplateRevision {
	draft := &record.TemplateRevision{Cluster: *template.Spec.Cluster.DeepCopy(), Locked: template.Spec.Locked, SecretNamespace: template.Spec.SecretNamespace}
	var copies map[string]record.SecretCopy
	if rollout := record.RolloutOf(view, template); rollout != nil {
		target := rollout.Revision(view, rollout.Target)
		if draft.Number = target.Number + 1; target.SecretNamespace == draft.SecretNamespace {
			copies = target.Secrets
		}
	}
	draft.Cluster.EachSecretName(func(name *string) { *name = cmp.Or(copies[*name].Name, *name+api.CopyMark+"new") })
	return draft
}

// Sorter puts clusters into a template's waves.
type Sorter struct {
	Waves     []api.Wave
	selectors []labels.Selector
}

// NewSorter takes a template that is valid.
func NewSorter(template *api.ClusterTemplate) Sorter {
	s := Sorter{Waves: waves.Complete(template.Spec.Rollout.Waves)}
	for _, wave := range s.Waves {
		selector, err := metav1.LabelSelectorAsSelector(cmp.Or(wave.Selector, &metav1.LabelSelector{}))
		if err != nil {
			selector = labels.Nothing()
		}
		s.selectors = append(s.selectors, selector)
	}
	return s
}

// WaveOf returns an index of Waves.
func (s Sorter) WaveOf(cluster *api.Cluster) int {
	set := labels.Merge(cluster.Labels, labels.Set{api.LabelNamespace: cluster.Namespace})
	if i := slices.IndexFunc(s.selectors, func(selector labels.Selector) bool { return selector.Matches(set) }); i >= 0 {
		return i
	}
	return len(s.Waves) - 1
}

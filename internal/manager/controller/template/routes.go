package template

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/admission"
	"github.com/muster/muster/internal/manager/effective"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
	"github.com/muster/muster/internal/waves"
)

// Routes let an administrator follow and steer a rollout.
type Routes struct{ Store *store.Store }

func find(view store.View, name string) (*api.ClusterTemplate, *record.TemplateRollout, error) {
	template := record.Templates.Get(view, name)
	if template == nil {
		return nil, nil, route.Errorf(http.StatusNotFound, "there is no template %.63q; `muster get clustertemplates` lists them", name)
	}
	rollout := record.RolloutOf(view, template)
	if rollout == nil {
		return nil, nil, route.Errorf(http.StatusConflict, "template %q has no revision yet; `muster describe clustertemplate %[1]s` says why", name)
	}
	return template, rollout, nil
}

// Show answers with the rollout as it stands.
func (s Routes) Show(r *http.Request, _ route.None) (api.Schedule, error) {
	view, err := s.Store.Sync(r.Context())
	if err != nil {
		return api.Schedule{}, err
	}
	template, rollout, err := find(view, r.PathValue("name"))
	if err != nil {
		return api.Schedule{}, err
	}
	schedule := newSurvey(view, template, rollout, nil, &changeCache{}).schedule()
	if rolledOut := meta.FindStatusCondition(template.Status.Conditions, api.ClusterRolledOut); template.Status.ObservedGeneration != template.Generation {
		schedule.Reason, schedule.Message = api.ReasonProgressing, "waiting for a manager to look at the template's last change"
	} else if rolledOut != nil && rolledOut.Reason == api.ReasonSecretMissing {
		schedule.Reason, schedule.Message = rolledOut.Reason, rolledOut.Message
	}
	return schedule, nil
}

// Foresee answers with the rollout that a template would begin.
func (s Routes) Foresee(r *http.Request, proposed api.ClusterTemplate) (api.Schedule, error) {
	view, err := s.Store.Sync(r.Context())
	if err != nil {
		return api.Schedule{}, err
	}
	if faults := proposed.Validate(); len(faults) > 0 {
		return api.Schedule{}, route.Errorf(http.StatusBadRequest, "template %.63q is invalid: %.1000v", proposed.Name, faults[0])
	}
	rollout := &record.TemplateRollout{Epoch: record.Epoch(view)}
	if stored := record.Templates.Get(view, proposed.Name); stored != nil {
		proposed.UID = stored.UID
		rollout = new(*cmp.Or(record.RolloutOf(view, stored), rollout))
	}
	var notes []string
	if names := record.SecretNames(&proposed.Spec.Cluster); len(names) > 0 {
		notes = append(notes, fmt.Sprintf("this leaves out any change to the Secrets (%s), which reaches every cluster in the same order", text.List(names)))
	}
	target := effective.Draft(view, &proposed)
	if last := rollout.Revision(view, rollout.Target); last != nil && equality.Semantic.DeepEqual(last.Written(), target.Written()) {
		target = last
	} else {
		target.Name, target.Number, rollout.Progress = "draft", max(target.Number, 1), waves.Progress{}
	}
	schedule := newSurvey(view, &proposed, rollout, target, &changeCache{}).schedule()
	schedule.Notes = notes
	return schedule, nil
}

// Steer carries out an order.
func (s Routes) Steer(r *http.Request, order api.RolloutOrder) (schedule api.Schedule, err error) {
	var notes []string
	steer := func(tx *store.Tx) (err error) {
		notes, err = obey(tx, r.PathValue("name"), order)
		return err
	}
	var view store.View
	if order.DryRun {
		draft, err := s.Store.Draft(r.Context())
		if view = draft; err != nil {
			return schedule, err
		}
		if err := steer(draft); err != nil {
			return schedule, err
		}
	} else if err := s.Store.Update(r.Context(), steer); err != nil {
		return schedule, err
	} else {
		view = s.Store.Snapshot()
	}
	template, rollout, err := find(view, r.PathValue("name"))
	if err == nil {
		schedule = newSurvey(view, template, rollout, nil, &changeCache{}).schedule()
	}
	schedule.Notes = notes
	return schedule, err
}

func obey(tx *store.Tx, name string, order api.RolloutOrder) (notes []string, err error) {
	template, old, err := find(tx, name)
	if err != nil {
		return nil, err
	}
	rollout := *old
	switch order.Verb {
	case api.RolloutPause:
		rollout.Paused, notes = true, []string{"clusters that have begun finish; to stop one where it is, pause that cluster"}
	case api.RolloutResume:
		for _, key := range order.Skip {
			if cluster := record.Clusters.Get(tx, key); cluster == nil || cluster.Spec.Template != name {
				return nil, route.Errorf(http.StatusNotFound, "template %s has no cluster %.130q; name it as namespace/name, as `muster rollout status template/%[1]s` does", name, key)
			}
		}
		rollout.Paused, rollout.Halt, rollout.Epoch = false, waves.Halt{}, record.Epoch(tx)
		rollout.Skipped = slices.Compact(slices.Sorted(slices.Values(slices.Concat(rollout.Skipped, order.Skip))))
	case api.RolloutUndo:
		return undo(tx, template, old)
	default:
		return nil, route.Errorf(http.StatusBadRequest, "a rollout can be told to pause, resume or undo, and not to %.20q", order.Verb)
	}
	return notes, record.TemplateRollouts.Put(tx, &rollout)
}

// undo begins a revision with the content of the last that passed every wave, or of the one before if that is the newest.
func undo(tx *store.Tx, old *api.ClusterTemplate, rollout *record.TemplateRollout) (notes []string, err error) {
	if rollout.Undo {
		return []string{"the newest revision is an undo already, so nothing changes. To go further back, apply an older file"}, nil
	}
	former := rollout.Revision(tx, rollout.Stable)
	if rollout.Stable == rollout.Target {
		former = rollout.Revision(tx, rollout.Previous)
	}
	if former == nil {
		return nil, route.Errorf(http.StatusConflict, "template %s has no earlier revision to go back to; change the template instead", old.Name)
	}
	template := old.DeepCopy()
	template.Spec, template.Generation = former.Written(), old.Generation+1
	template.Spec.Rollout = old.Spec.Rollout
	if err := admission.Rules().Check(tx, record.Templates.Kind, old, template); err != nil {
		return nil, err
	}
	revision := *former
	revision.Secrets = maps.Clone(former.Secrets)
	for _, name := range slices.Sorted(maps.Keys(former.Secrets)) {
		secret := record.Secrets.Get(tx, store.Key(record.SecretNamespaceOf(template), name))
		if copied := former.Secrets[name]; digestOf(secret) != digestOf(record.TemplateSecrets.Get(tx, copied.Name)) {
			revision.Secrets[name] = record.SecretCopy{Name: copied.Name, Seen: digestOf(secret)}
			notes = append(notes, fmt.Sprintf("the clusters get back what Secret %s held then. The Secret stays as it is, and rolls out when it next changes", name))
		}
	}
	var ahead []string
	for cluster := range record.ClustersOfTemplate(tx, old.Name) {
		if effective.IsAhead(cluster, former) {
			ahead = append(ahead, store.KeyOf(cluster))
		}
	}
	if len(ahead) > 0 {
		notes = append(notes, fmt.Sprintf("Kubernetes cannot go back to %s, so these keep their version: %s", former.Cluster.Version, text.List(ahead)))
	}
	notes = append(notes, fmt.Sprintf("the template's spec is that of revision %d again; change its file too, or applying that brings the change back", former.Number))
	return notes, cmp.Or(begin(tx, template, revision, true), record.Templates.Put(tx, template))
}

func (s *survey) schedule() api.Schedule {
	now := time.Now()
	outcome := waves.Next(&s.fleet, now)
	schedule, starts := api.Schedule{Revision: s.target.Number, Reason: outcome.Reason, Message: outcome.Message}, waves.Starts(&s.fleet, now)
	for _, c := range s.fleet.Clusters {
		cluster := s.clusters[c]
		step := api.ScheduleStep{Wave: s.fleet.Waves[c.Wave].Name, Cluster: c.Key, Revision: cluster.Status.Template.Revision, State: s.stateOf(c), Start: metav1.NewTime(starts[c])}
		if c.Busy || c.Health != waves.Healthy {
			step.Message = c.Why
		}
		if c.Change != waves.None {
			step.Changes = differences(cluster.InEffect(), effective.At(s.view, cluster, s.target).InEffect())
			step.Versions, _ = effective.Steps(s.view, effective.Newest(cluster), effective.Wanted(cluster, s.target))
		}
		if effective.IsAhead(cluster, s.target) {
			step.Message = cmp.Or(step.Message, "it stays at "+effective.Newest(cluster)+", since Kubernetes cannot go back")
		}
		schedule.Steps = append(schedule.Steps, step)
	}
	return schedule
}

func (s *survey) stateOf(c *waves.Cluster) string {
	switch isFinished := c.Change == waves.None && !c.Busy; {
	case isFinished && (c.Health == waves.Healthy || s.fleet.Done):
		return "Done"
	case s.isSkipped(c.Key):
		return "Skipped"
	case c.Key == s.fleet.Halt.Cluster || c.Change == waves.None && c.Health == waves.Failed:
		return "Failed"
	case c.Paused:
		return "Paused"
	case c.Change != waves.None:
		return "Waiting"
	case c.Health == waves.Troubled:
		return "Troubled"
	}
	return "Rolling"
}

// differences returns the paths of the fields in which two specs differ.
func differences(before, after *api.ClusterSpec) (paths []string) {
	was, is := before.Settings(nil), after.Settings(nil)
	for _, settings := range []map[string]string{was, is} {
		for path := range settings {
			if was[path] != is[path] {
				paths = append(paths, path)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

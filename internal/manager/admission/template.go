package admission

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/effective"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/manifest"
	"github.com/muster/muster/internal/text"
)

var templatesResource = api.GroupVersion.WithResource("clustertemplates").GroupResource()

// checkTemplate keeps a template while it is in use, and its Secrets out of tenants' hands.
func checkTemplate(view store.View, before, after *api.ClusterTemplate) error {
	if after != nil {
		if namespace := record.SecretNamespaceOf(after); len(record.SecretNames(&after.Spec.Cluster)) > 0 && record.Tenants.Get(view, namespace) != nil {
			return forbidden(templatesResource, after.Name,
				"its Secrets are in the namespace of Tenant %q, who could change what every cluster runs. Set spec.secretNamespace to a namespace without a Tenant", namespace)
		}
		return nil
	}
	var users []string
	for cluster := range record.ClustersOfTemplate(view, before.Name) {
		if cluster.DeletionTimestamp == nil && !cluster.AwaitsTemplate() {
			users = append(users, store.KeyOf(cluster))
		}
	}
	if len(users) > 0 {
		return forbidden(templatesResource, before.Name, "these clusters use it: %s. Give them another template, or delete them first", text.List(users))
	}
	return nil
}

// checkTemplateNamespace is checkTemplate for a Tenant that comes second.
func checkTemplateNamespace(view store.View, before, after *api.Tenant) error {
	if before != nil || after == nil {
		return nil
	}
	for template := range record.Templates.All(view) {
		if record.SecretNamespaceOf(template) == after.Name && len(record.SecretNames(&template.Spec.Cluster)) > 0 {
			return forbidden(api.GroupVersion.WithResource("tenants").GroupResource(), after.Name,
				"it could change the Secrets of template %q. Move those to another namespace, or choose another name", template.Name)
		}
	}
	return nil
}

// CheckTemplateChange refuses a template that would make any of its clusters invalid. That takes too long for a transaction,
// so the rollout checks each cluster again as it moves it.
func CheckTemplateChange(view store.View, before, after *api.ClusterTemplate) error {
	draft, former := effective.Draft(view, after), &record.TemplateRevision{}
	if before != nil {
		former = effective.Draft(view, before)
	}
	if equality.Semantic.DeepEqual(draft.Written(), former.Written()) {
		return nil
	}
	var causes []string
	refused := map[string][]string{}
	for cluster := range record.ClustersOfTemplate(view, after.Name) {
		if cluster.DeletionTimestamp != nil || cluster.AwaitsTemplate() {
			continue
		}
		_, err := Move(view, cluster, draft)
		if err = cmp.Or(err, newlyLocked(cluster, former, draft)); err == nil && effective.IsAhead(cluster, draft) && draft.Cluster.Version != former.Cluster.Version {
			err = fmt.Errorf("Kubernetes cannot go back to %s. `muster rollout undo template/%s` leaves such clusters at their version", draft.Cluster.Version, after.Name) //nolint:staticcheck // It is a name.
		}
		if err == nil || before != nil && isLeftBehind(view, cluster, former) {
			continue
		}
		if refused[err.Error()] == nil {
			causes = append(causes, err.Error())
		}
		refused[err.Error()] = append(refused[err.Error()], store.KeyOf(cluster))
	}
	if len(causes) == 0 {
		return nil
	}
	const mostCauses = 5
	var parts, others []string
	for i, cause := range causes {
		if i < mostCauses {
			parts = append(parts, fmt.Sprintf("%s: %.600s", text.List(refused[cause]), cause))
		} else {
			others = append(others, refused[cause]...)
		}
	}
	if len(others) > 0 {
		parts = append(parts, "Likewise "+text.List(others))
	}
	return forbidden(templatesResource, after.Name, "it would make clusters invalid. Change the template, or those clusters first. %s", strings.Join(parts, ". "))
}

// isLeftBehind reports whether a cluster cannot take its template as that is, like one that was brought back after a change. It must not block all others.
func isLeftBehind(view store.View, cluster *api.Cluster, present *record.TemplateRevision) bool {
	_, refused := Move(view, cluster, present)
	return refused != nil
}

// newlyLocked keeps a new lock from taking away, unasked, what a cluster has set for itself.
func newlyLocked(cluster *api.Cluster, former, next *record.TemplateRevision) error {
	overridden := overriddenIn(cluster, next)
	maps.DeleteFunc(overridden, func(path, _ string) bool { return api.IsLocked(former.Locked, path) })
	if len(overridden) > 0 {
		return fmt.Errorf("it sets %s, which would be locked", text.List(slices.Sorted(maps.Keys(overridden))))
	}
	return nil
}

func overriddenIn(cluster *api.Cluster, revision *record.TemplateRevision) map[string]string {
	if len(revision.Locked) == 0 {
		return nil
	}
	return api.Overridden(new(revision.Written().Cluster), revision.Locked, &cluster.Spec, cmp.Or(cluster.Status.Template, &api.TemplatePin{}).Zeros)
}

// Move returns a cluster as it would be with a revision, and what a user would be told who wrote that spec.
func Move(view store.View, cluster *api.Cluster, revision *record.TemplateRevision) (*api.Cluster, error) {
	next := effective.At(view, cluster, revision)
	if _, err := effective.Steps(view, effective.Newest(cluster), effective.Wanted(cluster, revision)); err != nil || next.Generation == cluster.Generation {
		return next, err
	}
	if faults := slices.Concat(next.ValidateUpdate(cluster), manifest.KubeletFaults(next), Uncounted(next)); len(faults) > 0 {
		return next, faults[0]
	}
	// These leave out the cluster's name, so that many clusters with one cause share it.
	err := cmp.Or(checkProtection(view, cluster, next), checkClusterVersion(view, cluster, next), checkReinstalls(view, cluster, next),
		checkClusterLoad(view, cluster, next), checkFit(view, record.Clusters.Kind, next, store.SizeOf(next)))
	if _, cause, named := strings.Cut(fmt.Sprint(err), " is forbidden: "); named && apierrors.IsForbidden(err) {
		err = fmt.Errorf("%s", cause)
	}
	return next, err
}

// Uncounted finds the groups that get a count neither from a Cluster nor from its template. A mistyped name makes one.
func Uncounted(cluster *api.Cluster) (faults field.ErrorList) {
	inEffect, zeros := cluster.InEffect(), cluster.Status.Template.Zeros
	for i, own := range cluster.Spec.Workers {
		group := inEffect.Worker(own.Name)
		if group != nil && group.Count == 0 && group.Autoscale == nil && !slices.Contains(zeros, "workers."+own.Name+".count") {
			faults = append(faults, field.Required(field.NewPath("spec", "workers").Index(i).Child("count"),
				fmt.Sprintf("template %s gives group %q no hosts. Check the group's name, or give it a count; for none, write count: 0", cluster.Spec.Template, own.Name)))
		}
	}
	return faults
}

// checkTemplateUse holds a Cluster to its Tenant's templates and to its template's locks. It also keeps a spec from
// standing in the way of the revision that is to come.
func checkTemplateUse(view store.View, before, after *api.Cluster) error {
	if after == nil {
		return nil
	}
	refuse := func(format string, args ...any) error {
		return forbidden(api.GroupVersion.WithResource("clusters").GroupResource(), after.Name, format, args...)
	}
	name := after.Spec.Template
	isNew, tenant := before == nil || before.Spec.Template != name, record.Tenants.Get(view, after.Namespace)
	if before == nil && record.Revivals.Get(view, string(after.UID)) != nil {
		// Its spec is in a snapshot, where nobody can change it.
		if after.Status.NeedsTenant && !record.MayUseTemplate(tenant, name) {
			return refuse("the clusters of tenant %s must now use one of the templates %s. Have an administrator bring it back", tenant.Name, text.List(tenant.Spec.Templates))
		}
		return nil
	}
	if isNew && !record.MayUseTemplate(tenant, name) {
		return refuse("the clusters of tenant %s must use a template; set spec.template to one of %s", tenant.Name, text.List(tenant.Spec.Templates))
	}
	if name == "" || !isNew && before.Generation == after.Generation {
		return nil
	}
	pinned, template := record.PinnedBy(view, after), record.Templates.Get(view, name)
	if pinned == nil && before != nil && !before.AwaitsTemplate() {
		return refuse("template %q is missing, or has no revision yet. `muster get clustertemplates` lists those that can be used", name)
	}
	var latest *record.TemplateRevision
	if template != nil {
		latest = effective.Draft(view, template)
	}
	for _, revision := range []*record.TemplateRevision{pinned, latest} {
		if revision == nil {
			continue
		}
		overridden := overriddenIn(after, revision)
		if !isNew {
			// The template wins over what the cluster had set before.
			had := overriddenIn(before, revision)
			maps.DeleteFunc(overridden, func(path, value string) bool { return had[path] == value })
		}
		if len(overridden) > 0 {
			return refuse("template %s locks spec.%s. Take that out, or have an administrator change the template", name, text.List(slices.Sorted(maps.Keys(overridden))))
		}
	}
	if latest == nil || pinned != nil && equality.Semantic.DeepEqual(pinned.Written(), latest.Written()) {
		return nil
	}
	_, err := Move(view, after, latest)
	if err != nil && !isNew {
		if _, already := Move(view, before, latest); already != nil {
			return nil
		}
	}
	if err != nil {
		return refuse("it would be invalid with the newest revision of template %s: %w", name, err)
	}
	return nil
}

// outdateTemplates goes with a change to a Secret. Whoever waits for a template that names it then does not take the old status for the outcome.
func outdateTemplates(tx *store.Tx, before, after store.Object) error {
	old, _ := before.(*corev1.Secret)
	secret, _ := after.(*corev1.Secret)
	if old == nil || secret == nil || maps.EqualFunc(old.Data, secret.Data, bytes.Equal) {
		return nil
	}
	for _, template := range record.TemplatesOfSecret(tx, secret) {
		outdated := new(*template)
		outdated.Status.ObservedGeneration = api.NotObserved
		if err := record.Templates.Put(tx, outdated); err != nil {
			return err
		}
	}
	return nil
}

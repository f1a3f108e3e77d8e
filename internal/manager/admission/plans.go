package admission

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// These rules refuse what would not fit a host's plan.

func checkClusterLoad(view store.View, before, after *api.Cluster) error {
	if after == nil {
		return nil
	}
	scale := plan.NewScale(view, nil)
	if err := exceeds(scale.Cluster(after), scale.Cluster(cmp.Or(before, &api.Cluster{}))); err != nil {
		return forbidden(api.GroupVersion.WithResource("clusters").GroupResource(), after.Name, "%w", err)
	}
	return nil
}

func exceeds(is, was []plan.Load) (err error) {
	for i := range is {
		err = cmp.Or(err, is[i].Exceeds(was[i]))
	}
	return err
}

// mostSecretUses bounds an App's references to Secrets, each of which is looked up for each write to its cluster's Apps.
const mostSecretUses = 1000

func checkAppLoad(view store.View, before, after *api.App) error {
	if after == nil || before != nil && before.Generation == after.Generation {
		return nil
	}
	scale := plan.NewScale(view, nil)
	var err error
	if uses := len(after.Spec.SecretKeys()); uses > mostSecretUses && (before == nil || uses > len(before.Spec.SecretKeys())) {
		err = fmt.Errorf("it refers to Secrets %d times, and the most is %d. Take a whole Secret with envFrom or a volume", uses, mostSecretUses)
	} else if load := scale.Apps(after.Namespace, after.Spec.Cluster, after); !load.Fits() {
		err = load.Exceeds(scale.Apps(after.Namespace, after.Spec.Cluster, nil))
	}
	if err != nil {
		return forbidden(api.GroupVersion.WithResource("apps").GroupResource(), after.Name, "%w", err)
	}
	return nil
}

// checkSecretLoad is for a Secret that comes, or grows, after what uses it.
func checkSecretLoad(view store.View, before, after *corev1.Secret) (err error) {
	if after == nil || before != nil && !hasGrown(before, after) {
		return nil
	}
	is, was := plan.NewScale(view, after), plan.NewScale(view, nil)
	isUsed := func(use secretUse) bool { return use.ref != nil && use.ref.Name == after.Name }
	for cluster := range record.Clusters.Prefix(view, after.Namespace+"/") {
		if err == nil && cluster.DeletionTimestamp == nil && slices.ContainsFunc(clusterUses(cluster.InEffect()), isUsed) {
			err = exceeds(is.Cluster(cluster), was.Cluster(cluster))
		}
	}
	checked := map[string]bool{}
	for app := range record.Apps.Prefix(view, after.Namespace+"/") {
		cluster := app.Spec.Cluster
		if err != nil || checked[cluster] || !slices.ContainsFunc(app.Spec.SecretKeys(), func(used api.SecretKey) bool { return used.Name == after.Name }) {
			continue
		}
		checked[cluster] = true
		if load := is.Apps(app.Namespace, cluster, nil); !load.Fits() {
			err = load.Exceeds(was.Apps(app.Namespace, cluster, nil))
		}
	}
	if err != nil {
		return forbidden(corev1.Resource("secrets"), after.Name, "%w", err)
	}
	return nil
}

func hasGrown(before, after *corev1.Secret) bool {
	for key, value := range after.Data {
		if old, had := before.Data[key]; !had || len(value) > len(old) {
			return true
		}
	}
	return false
}

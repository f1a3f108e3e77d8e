// Package saved keeps, with each snapshot of a cluster's etcd, all else that it takes to bring the cluster back after its deletion.
//
// That can be larger than a transaction of the store, so it goes at the head of the snapshot's file: sealed, in the headers of gzip
// members that have no content. To any reader of gzip the file is still etcd's snapshot alone, and no copy of it can lack the rest.
package saved

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// Cluster is what a tenant had declared when a snapshot was taken, and what that held. Its JSON is part of the store's format.
type Cluster struct {
	Cluster *api.Cluster     `json:"cluster"`
	Pinned  *record.Pinned   `json:"pinned,omitempty"`
	Apps    []*api.App       `json:"apps,omitempty"`
	Secrets []*corev1.Secret `json:"secrets,omitempty"`
	Former  record.Former    `json:"former"`
}

// Gather reads the records of a cluster that has an allocation.
func Gather(view *store.Snapshot, cluster *api.Cluster) *Cluster {
	allocation := record.AllocationFor(view, cluster)
	c := &Cluster{
		Cluster: cluster.Declared(), Pinned: record.GatherPinned(view, cluster),
		Former: record.Former{Pods: allocation.Pods, Services: allocation.Services, Mode: allocation.Mode, Floating: allocation.Floating},
	}
	c.Cluster.ObjectMeta = declared(cluster.ObjectMeta)
	_, c.Former.Version = allocation.Versions()
	for _, claim := range allocation.Claims {
		if claim.IsStaying() && (claim.Group == api.ControlPlaneGroup || claim.Group == api.GatewaysGroup) {
			c.Former.Front = append(c.Former.Front, claim.Host)
		}
	}
	if publication := record.Publications.Get(view, allocation.Name); publication != nil {
		c.Former.Apps, c.Former.Ports = publication.Apps, publication.Ports
	}
	for app := range record.Apps.Prefix(view, cluster.Namespace+"/") {
		if record.GoesWith(app, cluster) {
			c.Apps = append(c.Apps, &api.App{TypeMeta: app.TypeMeta, ObjectMeta: declared(app.ObjectMeta), Spec: app.Spec})
		}
	}
	for _, name := range c.SecretNames() {
		key := store.Key(cluster.Namespace, name)
		stored := record.Secrets.Get(view, key)
		if stored == nil && cluster.DeletionTimestamp != nil {
			stored = justDeleted(view, key)
		}
		if stored != nil && !record.IsBMCSecret(view, stored) {
			secret := *stored
			secret.ObjectMeta = declared(stored.ObjectMeta)
			c.Secrets = append(c.Secrets, &secret)
		}
	}
	return c
}

// recentChanges is how far back a Secret is looked for.
const recentChanges = 4096

// justDeleted returns a Secret that has gone a moment ago, or nil. Deleting a file that has a Cluster and its Secrets is faster than any snapshot.
func justDeleted(view *store.Snapshot, key string) *corev1.Secret {
	count := min(recentChanges, view.Revision())
	changes, err := view.Since(view.Revision() - count)
	for err != nil {
		// A manager that has just started remembers fewer.
		count = count * 3 / 4
		changes, err = view.Since(view.Revision() - count)
	}
	for _, change := range slices.Backward(changes) {
		if before, _, ok := record.Secrets.Changed(change); ok && change.Key == key {
			return before
		}
	}
	return nil
}

// declared keeps what a user wrote. Muster's own annotations are orders and notes about the object's one life.
func declared(meta metav1.ObjectMeta) metav1.ObjectMeta {
	annotations := maps.Clone(meta.Annotations)
	maps.DeleteFunc(annotations, func(key, _ string) bool { return strings.HasPrefix(key, api.Group+"/") })
	return metav1.ObjectMeta{
		Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, Labels: meta.Labels, Annotations: annotations, ManagedFields: meta.ManagedFields,
	}
}

// SecretNames returns, in order, the Secrets of its namespace that the Cluster and its Apps name.
func (c *Cluster) SecretNames() (names []string) {
	names = record.SecretNames(&c.Cluster.Spec)
	for _, app := range c.Apps {
		for _, used := range app.Spec.SecretKeys() {
			names = append(names, used.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Package escrow seals all of one cluster's records for its control-plane hosts to keep, and opens them again for a restored site.
package escrow

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/backup/saved"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// mostKubeconfigs bounds what a tenant can pile up. The revocations themselves are in the Authorities.
const mostKubeconfigs = 1000

// Records are all that a cluster's plans are made from, and all that its hosts need to be heard. Of a status they have only the spec in effect.
// They share memory with the store.
type Records struct {
	Cluster     *api.Cluster               `json:"cluster"`
	Pinned      *record.Pinned             `json:"pinned,omitempty"`
	Allocation  *record.Allocation         `json:"allocation"`
	Authorities *record.ClusterAuthorities `json:"authorities"`
	Publication *record.Publication        `json:"publication,omitempty"`
	Options     []*record.Options          `json:"options,omitempty"`
	Kubeconfigs []*record.Kubeconfig       `json:"kubeconfigs,omitempty"`
	Apps        []*api.App                 `json:"apps,omitempty"`
	// Secrets are those of the cluster's namespace that it or its Apps use.
	Secrets []*corev1.Secret `json:"secrets,omitempty"`
	// Marks keep tenants from those of the Secrets that they could not read, and from the names of the BMCs' Secrets.
	Marks     []*record.BMCSecret `json:"marks,omitempty"`
	Releases  []*api.Release      `json:"releases,omitempty"`
	Namespace *corev1.Namespace   `json:"namespace,omitempty"`
	Tenant    *api.Tenant         `json:"tenant,omitempty"`
	Hosts     []Host              `json:"hosts"`
}

// Host is one of the allocation's hosts.
type Host struct {
	Host     *api.Host        `json:"host"`
	Identity *record.Identity `json:"identity"`
}

// Gather returns nil for a cluster that is being deleted.
func Gather(view store.View, allocation *record.Allocation) *Records {
	cluster, authorities := record.ClusterOf(view, allocation), record.Authorities.Get(view, allocation.Name)
	if cluster == nil || cluster.DeletionTimestamp != nil || authorities == nil {
		return nil
	}
	r := &Records{
		Cluster: cluster.Declared(), Pinned: record.GatherPinned(view, cluster),
		Allocation: allocation.ForSeal(view), Authorities: authorities, Publication: record.Publications.Get(view, allocation.Name),
		Options:     slices.Collect(record.StoredOptions.Prefix(view, allocation.Name+"/")),
		Kubeconfigs: slices.Collect(record.Kubeconfigs.Prefix(view, allocation.Name+"/")),
		Namespace:   record.Namespaces.Get(view, cluster.Namespace),
	}
	r.Cluster.ObjectMeta = steady(cluster.ObjectMeta)
	slices.SortStableFunc(r.Kubeconfigs, func(a, b *record.Kubeconfig) int { return b.Expires.Compare(a.Expires.Time) })
	r.Kubeconfigs = r.Kubeconfigs[:min(len(r.Kubeconfigs), mostKubeconfigs)]
	if tenant := record.Tenants.Get(view, cluster.Namespace); tenant != nil {
		r.Tenant = &api.Tenant{ObjectMeta: steady(tenant.ObjectMeta), Spec: tenant.Spec}
	}
	for app := range record.Apps.Prefix(view, cluster.Namespace+"/") {
		if given := app.Status.ClusterUID; app.Spec.Cluster == cluster.Name && cmp.Or(given, cluster.UID) == cluster.UID {
			r.Apps = append(r.Apps, &api.App{ObjectMeta: steady(app.ObjectMeta), Spec: app.Spec})
		}
	}
	for release := range record.Releases.All(view) {
		if allocation.Uses(release.Name) || release.Name == record.ReleaseFor(view, cluster.InEffect().Version, allocation.Version) {
			r.Releases = append(r.Releases, release)
		}
	}
	marked := map[string]bool{}
	for _, name := range (&saved.Cluster{Cluster: r.Cluster, Apps: r.Apps}).SecretNames() {
		key := store.Key(cluster.Namespace, name)
		if secret := record.Secrets.Get(view, key); secret != nil && !record.IsBMCSecret(view, secret) {
			r.Secrets, marked[key] = append(r.Secrets, secret), true
		}
	}
	for _, claim := range allocation.Claims {
		host, identity := record.Hosts.Get(view, claim.Host), record.Identities.Get(view, claim.Host)
		if host == nil || identity == nil {
			continue
		}
		sealed := &api.Host{ObjectMeta: steady(host.ObjectMeta), Spec: host.Spec}
		sealed.Labels = maps.Clone(host.Labels)
		for _, label := range api.ClaimLabels() {
			delete(sealed.Labels, label)
		}
		r.Hosts = append(r.Hosts, Host{Host: sealed, Identity: identity})
		if bmc := host.Spec.BMC; bmc != nil {
			for _, ref := range []*api.SecretRef{&bmc.Credentials, cmp.Or(bmc.TLS.CARef, &bmc.Credentials)} {
				marked[store.Key(cmp.Or(ref.Namespace, metav1.NamespaceDefault), ref.Name)] = true
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(marked)) {
		if mark := record.BMCSecrets.Get(view, key); mark != nil {
			r.Marks = append(r.Marks, mark)
		}
	}
	return r
}

// steady leaves out the resourceVersion, which changes with an object's status.
func steady(meta metav1.ObjectMeta) metav1.ObjectMeta {
	meta.ResourceVersion = ""
	return meta
}

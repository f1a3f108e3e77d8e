package admission

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// checkSecret keeps a Secret, and each key that is asked for by name, for as long as something uses it.
func checkSecret(view store.View, before, after *corev1.Secret) error {
	if before == nil {
		return nil
	}
	if after == nil {
		if users := usersOf(view, before, func(secretUse) bool { return true }); len(users) > 0 {
			return forbidden(corev1.Resource("secrets"), before.Name, "it is in use by %s. Change or delete those first", text.List(users))
		}
		return nil
	}
	removed := slices.DeleteFunc(slices.Sorted(maps.Keys(before.Data)), func(key string) bool {
		_, kept := after.Data[key]
		return kept
	})
	if len(removed) == 0 {
		return nil
	}
	needed := map[string]bool{}
	users := usersOf(view, before, func(use secretUse) (loses bool) {
		for _, key := range use.keys {
			if _, found := slices.BinarySearch(removed, key); found {
				needed[key], loses = true, true
			}
		}
		return loses
	})
	if len(users) > 0 {
		return forbidden(corev1.Resource("secrets"), before.Name, "this write would remove the key %s, which is in use by %s. Keep the key until those have been changed",
			text.List(slices.Sorted(maps.Keys(needed))), text.List(users))
	}
	return nil
}

// secretUse is one reference to a Secret. It has no keys if it takes whichever there are.
type secretUse struct {
	ref  *api.SecretRef
	keys []string
}

// usersOf names the objects that have a use of the Secret for which matters is true. A tenant who can reach the Secret can read
// all that is named: Clusters and Apps use only their own namespace's Secrets, and one that a Host names is hidden from tenants.
func usersOf(view store.View, secret *corev1.Secret, matters func(secretUse) bool) (users []string) {
	note := func(user, namespace string, uses []secretUse) {
		found := false
		for _, use := range uses {
			if use.ref != nil && use.ref.Name == secret.Name && cmp.Or(use.ref.Namespace, namespace) == secret.Namespace && matters(use) {
				found = true
			}
		}
		if found {
			users = append(users, user)
		}
	}
	if config := record.SiteConfigs.Get(view, api.SiteConfigName); config != nil {
		note("siteconfig/"+config.Name, metav1.NamespaceDefault, siteUses(&config.Spec))
	}
	if record.IsBMCSecret(view, secret) {
		// Such a Secret reaches no cluster, so a tenant cannot hold on to it by naming it.
		for host := range record.Hosts.All(view) {
			if bmc := host.Spec.BMC; bmc != nil {
				note("host/"+host.Name, metav1.NamespaceDefault, []secretUse{{&bmc.Credentials, loginKeys}, {bmc.TLS.CARef, authorityKeys}})
			}
		}
		return users
	}
	for template := range record.Templates.All(view) {
		note("clustertemplate/"+template.Name, record.SecretNamespaceOf(template), clusterUses(&template.Spec.Cluster))
	}
	// What is being deleted needs its Secrets no more, and a Cluster takes its Apps along.
	leaving := map[string]bool{}
	for cluster := range record.Clusters.Prefix(view, secret.Namespace+"/") {
		if leaving[cluster.Name] = cluster.DeletionTimestamp != nil; !leaving[cluster.Name] {
			note("cluster/"+cluster.Name, cluster.Namespace, clusterUses(cluster.InEffect()))
		}
	}
	for app := range record.Apps.Prefix(view, secret.Namespace+"/") {
		if app.DeletionTimestamp == nil && !leaving[app.Spec.Cluster] {
			note("app/"+app.Name, app.Namespace, appUses(&app.Spec))
		}
	}
	return users
}

var loginKeys, authorityKeys = []string{"username", "password"}, []string{"ca.crt"}

// localUse refers to a Secret in its user's namespace. An empty key stands for all.
func localUse(name, key string) secretUse {
	use := secretUse{ref: &api.SecretRef{Name: name}}
	if key != "" {
		use.keys = []string{key}
	}
	return use
}

func pullingUses(registries map[string]api.Registry, proxy *api.Proxy) (uses []secretUse) {
	for _, registry := range registries {
		uses = append(uses, secretUse{registry.AuthRef, loginKeys}, secretUse{registry.CARef, authorityKeys})
	}
	if proxy != nil {
		uses = append(uses, secretUse{proxy.AuthRef, loginKeys})
	}
	return uses
}

func siteUses(spec *api.SiteConfigSpec) []secretUse {
	uses := append(pullingUses(spec.Registries, spec.Proxy), secretUse{spec.Backup.Credentials, []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}})
	for _, peer := range spec.BGP.Peers {
		uses = append(uses, secretUse{peer.PasswordRef, []string{"password"}})
	}
	return uses
}

func clusterUses(spec *api.ClusterSpec) []secretUse {
	uses := pullingUses(spec.Registries, spec.Proxy)
	for _, manifest := range spec.Manifests {
		uses = append(uses, localUse(manifest.Secret, manifest.Key))
	}
	for _, file := range spec.Files {
		uses = append(uses, localUse(file.Secret, cmp.Or(file.Key, file.Name)))
	}
	return uses
}

func appUses(spec *api.AppSpec) (uses []secretUse) {
	for _, used := range spec.SecretKeys() {
		uses = append(uses, localUse(used.Name, used.Key))
	}
	return uses
}

// SiteUses reports whether the SiteConfig names a Secret.
func SiteUses(view store.View, secret *corev1.Secret) bool {
	config := record.SiteConfigs.Get(view, api.SiteConfigName)
	return config != nil && slices.ContainsFunc(siteUses(&config.Spec), func(use secretUse) bool {
		return use.ref != nil && use.ref.Name == secret.Name && cmp.Or(use.ref.Namespace, metav1.NamespaceDefault) == secret.Namespace
	})
}

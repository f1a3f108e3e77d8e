package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// Manifests returns the YAML that spec.manifests names. Later ones may depend on earlier ones,
// so it stops at the first that is missing, and the error says which.
func Manifests(view store.View, cluster *api.Cluster) ([]protocol.Manifest, error) {
	var manifests []protocol.Manifest
	scale, size := NewScale(view, nil), 0
	for i, wanted := range cluster.InEffect().Manifests {
		secret := record.SecretOf(view, cluster.Namespace, wanted.Secret)
		if secret == nil {
			return manifests, fmt.Errorf("spec.manifests[%d] names Secret %q, which is not in namespace %q. Create it", i, wanted.Secret, cluster.Namespace)
		}
		if record.IsBMCSecret(view, secret) {
			return manifests, fmt.Errorf("spec.manifests[%d] names Secret %q, which is a BMC's or the site's backups', and never reaches a host. Name another", i, wanted.Secret)
		}
		keys := slices.Sorted(maps.Keys(secret.Data))
		if wanted.Key != "" {
			if !slices.Contains(keys, wanted.Key) {
				return manifests, fmt.Errorf("spec.manifests[%d] names key %q, but Secret %q has only %q. Correct one of them", i, wanted.Key, wanted.Secret, keys)
			}
			keys = []string{wanted.Key}
		}
		if size += scale.secret(cluster.Namespace, wanted.Secret, wanted.Key); size > maxManifestBytes {
			return manifests, fmt.Errorf("with spec.manifests[%d], Secret %q, the manifests pass the %d MiB that hosts can be sent, so it and the later ones are not applied. "+
				"Take them out, and apply them with kubectl", i, wanted.Secret, maxManifestBytes>>20)
		}
		for _, key := range keys {
			name, _, isAddOn := strings.Cut(wanted.Secret, api.CopyMark)
			manifests = append(manifests, protocol.Manifest{Source: name + "/" + key, YAML: secret.Data[key], IsAddOn: isAddOn})
		}
	}
	return manifests, nil
}

// UsersOfSecret returns the clusters whose plans are made from a Secret.
func UsersOfSecret(view store.View, secret store.Object) []*api.Cluster {
	if isBGPPassword(view, secret) {
		return slices.Collect(record.Clusters.All(view))
	}
	var users []*api.Cluster
	candidates := record.Clusters.Prefix(view, secret.GetNamespace()+"/")
	if siteUses(view, secret) {
		candidates = record.Clusters.All(view)
	}
	isNamed := func(m api.Manifest) bool { return m.Secret == secret.GetName() }
	for cluster := range candidates {
		if cluster.Namespace == secret.GetNamespace() && slices.ContainsFunc(cluster.InEffect().Manifests, isNamed) || optionsUse(view, cluster, secret) {
			users = append(users, cluster)
		}
	}
	return users
}

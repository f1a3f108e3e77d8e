package record

import (
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// PublishedIssuer returns the URL under which others verify a cluster's service-account tokens, or "".
// One that the spec has given up holds for as long as an API server issues as it.
func PublishedIssuer(view store.View, cluster *api.Cluster) string {
	if allocation := AllocationFor(view, cluster); allocation != nil {
		for _, claim := range allocation.Claims {
			if !claim.ServesAPI() {
				continue
			}
			stored := StoredOptions.Get(view, store.Key(allocation.Name, claim.Runs.API.Options))
			if stored != nil && len(stored.Options.Issuers) > 0 && strings.HasSuffix(stored.Options.Issuers[0], api.IssuersPath+allocation.Name) {
				return stored.Options.Issuers[0]
			}
		}
	}
	return cluster.Issuer()
}

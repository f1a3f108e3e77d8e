package plan

import (
	"cmp"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// mostFormerIssuers are still accepted, since pods may hold their tokens.
const mostFormerIssuers = 4

// issuersOf returns protocol.Options' Issuers. A new issuer takes two rounds of restarts: every API server accepts it before any issues as it.
func issuersOf(view store.View, cluster *api.Cluster, allocation *record.Allocation) []string {
	own := cmp.Or(cluster.InEffect().ExtraArgs.APIServer["service-account-issuer"], protocol.DefaultIssuer)
	wanted := cmp.Or(cluster.Issuer(), own)
	first, published := wanted, cluster.Issuer() != ""
	var accepted []string
	for _, claim := range allocation.Claims {
		if !claim.ServesAPI() || !claim.IsSetUp() {
			continue
		}
		runs := []string{protocol.DefaultIssuer}
		if stored := record.StoredOptions.Get(view, store.Key(allocation.Name, claim.Runs.API.Options)); stored != nil && len(stored.Options.Issuers) > 0 {
			runs, published = stored.Options.Issuers, true
		} else if stored != nil {
			runs = append([]string{cmp.Or(stored.Options.Args[api.ProgramAPIServer]["service-account-issuer"], protocol.DefaultIssuer)}, runs...)
		}
		if accepted = append(accepted, runs...); !slices.Contains(runs, wanted) {
			first = runs[0]
		}
	}
	if !published {
		return nil
	}
	issuers := []string{first}
	for _, issuer := range slices.Concat([]string{wanted, protocol.DefaultIssuer}, slices.Sorted(slices.Values(accepted))) {
		if !slices.Contains(issuers, issuer) && len(issuers) < 3+mostFormerIssuers {
			issuers = append(issuers, issuer)
		}
	}
	return issuers
}

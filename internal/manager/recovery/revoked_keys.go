package recovery

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/manager/escrow"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// takeBackRevokedKeys ends the agents' keys that were revoked after the backup, as far as the clusters' seals tell.
// It asks even the hosts that agree with the store, since a revocation changes no plan. One that does not answer is in the review.
func (s *Routes) takeBackRevokedKeys(ctx context.Context, view store.View) error {
	var asking errgroup.Group
	asking.SetLimit(mostAsked)
	for allocation := range record.Allocations.All(view) {
		for _, member := range allocation.Members {
			if !member.IsControlPlane() {
				continue
			}
			asking.Go(func() error {
				patience, cancel := context.WithTimeout(ctx, askTimeout)
				defer cancel()
				seal, _ := s.askForSeal(patience, view, member.Host, allocation.Name)
				if seal == nil || seal.Records == nil {
					return nil
				}
				later := slices.DeleteFunc(seal.Hosts, func(host escrow.Host) bool { return !joinedInLostTime(view, host) })
				return each(ctx, s.Store, later, func(tx *store.Tx, host escrow.Host) error { return record.TakeBackRevocation(tx, host.Identity) })
			})
		}
	}
	return asking.Wait()
}

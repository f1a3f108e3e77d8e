package rekey

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/backup/escrow"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// hostsAtOnce is how many hosts are asked for their seals at a time.
const hostsAtOnce = 16

// sealSurvey finds out which hosts keep a seal under an earlier key. The fleet sends them new ones by itself.
type sealSurvey struct {
	key string

	mu sync.Mutex
	// renewed are the hosts that need not be asked again.
	renewed map[string]bool
}

// stale returns, in order, the control-plane hosts that are not known to have a seal under the key, or none at all.
func (s *sealSurvey) stale(ctx context.Context, view store.View, key keyring.Ring, call escrow.Caller) (connected, silent []string) {
	if s.key != key.ID() {
		s.key, s.renewed = key.ID(), map[string]bool{}
	}
	clusterOf := map[string]string{}
	for allocation := range record.Allocations.All(view) {
		// A deleted cluster's seals go with the wipe.
		if cluster := record.ClusterOf(view, allocation); cluster == nil || cluster.DeletionTimestamp != nil {
			continue
		}
		for _, claim := range allocation.Claims {
			switch {
			case !claim.IsControlPlane() || s.renewed[claim.Host]:
			case record.IsConnected(record.Hosts.Get(view, claim.Host)):
				clusterOf[claim.Host] = allocation.Name
			default:
				silent = append(silent, claim.Host)
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var asking errgroup.Group
	asking.SetLimit(hostsAtOnce)
	for host, uid := range clusterOf {
		asking.Go(func() error {
			err := controller.Contain(ctx, func() error {
				sealed, err := escrow.Fetch(ctx, call, host)
				if err != nil || len(sealed) == 0 {
					return err
				}
				return escrow.Check(view, key, uid, sealed)
			})
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.renewed[host] = err == nil; err != nil {
				connected = append(connected, host)
			}
			return nil
		})
	}
	_ = asking.Wait()
	slices.Sort(connected)
	slices.Sort(silent)
	return connected, silent
}

package recovery

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/manager/backup/escrow"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// AcceptCluster first makes the records say what the cluster runs, and only then lets its hosts have their plans.
// What its seal does not explain, or all if it has none, is taken from what the hosts report.
func (s *Routes) AcceptCluster(r *http.Request, _ route.None) (route.None, error) {
	ctx, key := r.Context(), store.Key(r.PathValue("namespace"), r.PathValue("name"))
	err := s.takeBackNamed(ctx, key)
	var ch *change
	if err == nil {
		ch, err = acceptable(s.Store.Snapshot(), key)
	}
	if err == nil {
		err = s.release(ctx, ch.allocation.Name, ch.joined)
	}
	if err == nil {
		err = s.Store.Update(ctx, func(tx *store.Tx) error {
			now, err := acceptable(tx, key)
			if err != nil {
				return err
			}
			return now.adopt(tx)
		})
	}
	if taken, ok := errors.AsType[*store.TakenError](err); ok {
		err = route.Errorf(http.StatusConflict, "cluster %s cannot be accepted: %v. Run `muster agent wipe` on the host that joined it", key, taken)
	}
	if err != nil {
		return route.None{}, err
	}
	return route.None{}, settle(ctx, s.Store, func(c *comparison, unverified *record.UnverifiedHost) bool {
		holder, _ := record.HolderOf(c.view, unverified.Name)
		standing := c.standingOf(unverified)
		return standing == agrees || standing == otherPlan && holder.Name == ch.allocation.Name
	})
}

// takeBackNamed does nothing if no host has a seal of a cluster with this key. Of two clusters that had the name, it takes the later.
func (s *Routes) takeBackNamed(ctx context.Context, key string) error {
	view, err := s.Store.Sync(ctx)
	if err != nil {
		return err
	}
	var latest *escrow.Contents
	for _, uid := range unverifiedClusters(view) {
		if !slices.ContainsFunc(keepers(view, uid), func(unverified *record.UnverifiedHost) bool { return unverified.Holding.Cluster == key }) {
			continue
		}
		seal, failed := s.latestSeal(ctx, view, uid)
		if err = cmp.Or(err, failed); seal != nil && seal.Allocation.Cluster == key && (latest == nil || seal.Revision > latest.Revision) {
			latest = seal
		}
	}
	if latest == nil {
		return err
	}
	if err := s.takeBack(ctx, latest); err != nil {
		return err
	}
	// Hosts that the seal no longer has must not be waited for.
	return settle(ctx, s.Store, (*comparison).isAgreed)
}

func acceptable(view store.View, key string) (*change, error) {
	cluster := record.Clusters.Get(view, key)
	if cluster == nil || record.AllocationFor(view, cluster) == nil {
		return nil, route.Errorf(http.StatusNotFound,
			"neither the store nor a host that has reported has the keys of a cluster %.130q, so it cannot be accepted; see `muster restore review`", key)
	}
	ch := compare(view).changeOf(cluster, record.AllocationFor(view, cluster))
	if len(ch.obstacles) > 0 {
		return nil, route.Errorf(http.StatusConflict, "cluster %s cannot be accepted: %s. %s", key, strings.Join(ch.found, "; "), strings.Join(ch.obstacles, ". "))
	}
	return ch, nil
}

// adopt comes after release, which frees the hosts that have joined from other clusters.
func (ch *change) adopt(tx *store.Tx) error {
	if len(ch.found) == 0 {
		return nil
	}
	if err := record.AcceptReports(tx, ch.next); err != nil {
		return err
	}
	// The cluster has seen the serials of the lost time, and its steward writes no App under a lower one.
	if old := record.Publications.Get(tx, ch.next.Name); old != nil {
		raised := *old
		raised.Serial = max(old.Serial+1, time.Now().UnixMilli())
		if err := record.Publications.Put(tx, &raised); err != nil {
			return err
		}
	}
	return record.AddEvent(tx, "Cluster", ch.cluster, record.Event{
		Reason: "RestoreAccepted", Message: "an operator accepted how these differed from the backup: " + text.List(ch.difference().Hosts),
	})
}

func (s *Routes) AcceptHost(r *http.Request, _ route.None) (route.None, error) {
	name := r.PathValue("name")
	return route.None{}, s.Store.Update(r.Context(), func(tx *store.Tx) error {
		switch unverified := record.UnverifiedHosts.Get(tx, name); {
		case unverified == nil && record.Hosts.Get(tx, name) == nil:
			return route.Errorf(http.StatusNotFound, "there is no host %.80q; `muster restore review` lists the unverified ones", name)
		case unverified != nil && unverified.Heard:
			return route.Errorf(http.StatusConflict, "host %q has reported what it holds, and the store has something else; see `muster restore review`", name)
		}
		if holder, _ := record.HolderOf(tx, name); holder == nil {
			if err := record.MarkHistoryUnknown(tx, name); err != nil {
				return err
			}
		}
		record.UnverifiedHosts.Delete(tx, name)
		return nil
	})
}

package recovery

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// acceptCluster first makes the allocation name the hosts that run the cluster, and only then lets them have its plans.
func (s *Routes) acceptCluster(r *http.Request, _ route.None) (route.None, error) {
	key := store.Key(r.PathValue("namespace"), r.PathValue("name"))
	var uid string
	err := s.Store.Update(r.Context(), func(tx *store.Tx) error {
		cluster := record.Clusters.Get(tx, key)
		if cluster == nil || record.AllocationFor(tx, cluster) == nil {
			return route.Errorf(http.StatusNotFound, "the store has no hosts and no keys for a cluster %.130q, so it cannot be accepted; see `muster restore review`", key)
		}
		ch := compare(tx).changeOf(cluster, record.AllocationFor(tx, cluster))
		if len(ch.obstacles) > 0 {
			return route.Errorf(http.StatusConflict, "cluster %s cannot be accepted: %s. %s", key, strings.Join(ch.found, "; "), strings.Join(ch.obstacles, ". "))
		}
		uid = ch.allocation.Name
		return ch.adopt(tx)
	})
	if taken, ok := errors.AsType[*store.TakenError](err); ok {
		err = route.Errorf(http.StatusConflict, "cluster %s cannot be accepted: %v. Run `muster agent wipe` on the host that joined it", key, taken)
	}
	if err != nil {
		return route.None{}, err
	}
	return route.None{}, settle(r.Context(), s.Store, func(c *comparison, doubt *record.Doubt) bool {
		holder, _ := record.HolderOf(c.view, doubt.Name)
		standing := c.standingOf(doubt)
		return standing == agrees || standing == otherPlan && holder.Name == uid
	})
}

// adopt takes the hosts that have joined from any other cluster that the store has them in, on their word that they hold those claims no more.
func (ch *change) adopt(tx *store.Tx) error {
	if len(ch.found) == 0 {
		return nil
	}
	for _, host := range ch.joined {
		if other, _ := record.HolderOf(tx, host); other != nil && other.Name != ch.next.Name {
			reopened := other.Edit()
			reopened.Generation = 0
			if err := record.DropMember(tx, reopened, host); err != nil {
				return err
			}
		}
	}
	if err := record.Allocations.Put(tx, ch.next); err != nil {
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

func (s *Routes) acceptHost(r *http.Request, _ route.None) (route.None, error) {
	name := r.PathValue("name")
	return route.None{}, s.Store.Update(r.Context(), func(tx *store.Tx) error {
		switch doubt := record.Doubts.Get(tx, name); {
		case doubt == nil && record.Hosts.Get(tx, name) == nil:
			return route.Errorf(http.StatusNotFound, "there is no host %.80q; `muster restore review` lists those in doubt", name)
		case doubt != nil && doubt.Heard:
			return route.Errorf(http.StatusConflict, "host %q has reported what it holds, and the store has something else; see `muster restore review`", name)
		}
		record.Doubts.Delete(tx, name)
		return nil
	})
}

package recovery

import (
	"errors"
	"net/http"
	"slices"
	"strings"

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

// adopt drops the members that have left, on their own word that they hold their claims no more, and adds those that have joined.
func (ch *change) adopt(tx *store.Tx) error {
	if len(ch.found) == 0 {
		return nil
	}
	next := ch.allocation.Edit()
	next.Step = max(next.Step, ch.step)
	drop := func(host string) {
		next.Generation = 0
		next.Members = slices.DeleteFunc(next.Members, func(m record.Member) bool { return m.Host == host })
	}
	for _, member := range ch.left {
		drop(member.Host)
	}
	for _, doubt := range ch.joined {
		drop(doubt.Name)
		if other, _ := record.HolderOf(tx, doubt.Name); other != nil && other.Name != next.Name {
			reopened := other.Edit()
			reopened.Generation = 0
			if err := record.DropMember(tx, reopened, doubt.Name); err != nil {
				return err
			}
		}
		held := doubt.Holding
		member := record.Member{
			Host: doubt.Name, Claim: held.Claim, Group: held.Self.Group, Addresses: held.Self.Addresses, PodCIDRs: held.Self.PodCIDRs,
			Architecture: record.Hosts.Get(tx, doubt.Name).Status.Facts.Architecture,
		}
		member.Reboots = next.Reboots
		// Nobody else can vouch for a standby, and it runs nothing. So it is freed, and placement finds another.
		if held.Standby {
			member.Standby, member.Stage = true, record.Wiping
		}
		next.Members = append(next.Members, member)
	}
	slices.SortFunc(next.Members, func(a, b record.Member) int { return strings.Compare(a.Host, b.Host) })
	if err := record.Allocations.Put(tx, next); err != nil {
		return err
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

package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// tearDown orders every wipe, and lets the Cluster go once only silent hosts are left.
// Those stay in the allocation, with their addresses, until they return or are written off.
func tearDown(tx *store.Tx, cluster *api.Cluster, queue controller.Queue) error {
	record.Refusals.Delete(tx, string(cluster.UID))
	record.Revivals.Delete(tx, string(cluster.UID))
	var wiping []string
	var failing *verdict
	if allocation := record.AllocationFor(tx, cluster); allocation != nil {
		next := record.DraftOf(tx, allocation)
		if slices.ContainsFunc(next.Claims, func(c record.Claim) bool { return !c.IsWiping() }) {
			waiting, err := prepareTeardown(tx, cluster, next, queue)
			if err != nil {
				return err
			}
			if waiting.reason != "" {
				waiting.set(cluster, api.ClusterReady)
				waiting.set(cluster, api.ClusterRolledOut)
				return cmp.Or(record.Advance(tx, next), record.Clusters.Put(tx, cluster))
			}
		}
		next.Steward, next.Wipe, next.Orders = "", cluster.InEffect().Wipe, record.Orders{}
		for _, claim := range next.Claims {
			if !claim.IsWiping() {
				if err := orderWipe(tx, next, claim.Host, lifecycle.TearDown); err != nil {
					return err
				}
			}
			host := record.Hosts.Get(tx, claim.Host)
			if !record.IsConnected(host) {
				continue
			}
			wiping = append(wiping, host.Name)
			if p := host.Status.Progress; host.Status.Phase == api.HostWiping && p != nil && p.Problem != "" && failing == nil {
				failing = &verdict{reason: api.ReasonDeleting, message: fmt.Sprintf(
					"the wipe of host %s keeps failing: %s. Mend that on the host, or have an administrator write it off with `muster host forget %[1]s`", host.Name, p.Problem)}
				if record.MustStay(tx, next.Allocation, claim) {
					failing = &verdict{reason: api.ReasonHoldsData, message: fmt.Sprintf("host %s is not wiped: %s", host.Name, p.Problem)}
				}
			}
		}
		if err := record.Advance(tx, next); err != nil {
			return err
		}
	}

	state := verdict{reason: api.ReasonDeleting, message: "wiping " + text.List(wiping)}
	if failing != nil {
		state = *failing
	}
	if len(wiping) == 0 {
		cluster.Finalizers = slices.DeleteFunc(cluster.Finalizers, func(f string) bool { return f == api.FinalizerWipe })
		if len(cluster.Finalizers) == 0 {
			record.Clusters.Delete(tx, store.KeyOf(cluster))
			return nil
		}
		state.message = "the hosts are released; waiting for the finalizers " + text.List(cluster.Finalizers) + " to be removed"
	}
	state.set(cluster, api.ClusterReady)
	state.set(cluster, api.ClusterRolledOut)
	return record.Clusters.Put(tx, cluster)
}

// prepareTeardown takes the steps that come before the first wipe, and says what is waited for.
// Admission has refused the deletion of a cluster that was known to hold data; this is for a volume that it could not know of.
func prepareTeardown(tx *store.Tx, cluster *api.Cluster, next *record.Draft, queue controller.Queue) (waiting verdict, err error) {
	s, now := newSurvey(tx, cluster, record.AllocationFor(tx, cluster)), time.Now()
	c := s.observe(next.Allocation)
	c.ChooseSteward()
	next.Steward = c.Steward
	if waiting = s.holdsData(slices.DeleteFunc(slices.Clone(next.Claims), func(c record.Claim) bool { return !c.IsNode() })); waiting.reason != "" {
		next.Recount = time.Time{}
		return waiting, nil
	}
	var wake time.Time
	if next.Recount.IsZero() {
		waiting, wake, err = awaitLastSnapshot(tx, cluster, next, now)
	}
	if err == nil && waiting.reason == "" {
		if wake = s.awaitRecount(next, now); !wake.IsZero() {
			waiting = verdict{reason: api.ReasonDeleting, message: "waiting for " + next.Steward + " to confirm that no host holds data"}
		}
	}
	if !wake.IsZero() {
		queue.AddAfter(store.KeyOf(cluster), wake.Sub(now))
	}
	return waiting, err
}

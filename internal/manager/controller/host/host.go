// Package host turns what agents report into records. It owns a Host's status, but for power and BMCReady,
// and its muster.dev labels, and removes the Link of a Host that is gone.
// It stores the stewards' observations, frees a host once its wipe is confirmed, and ends an install when the new system reports.
package host

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/fleet"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/manager/trust"
	"github.com/muster/muster/internal/protocol"
)

// Reconciler is keyed by host name.
type Reconciler struct {
	Store    *store.Store
	Presence func(host string) fleet.Presence
}

// Declare implements controller.Reconciler.
func (r *Reconciler) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "hosts", Workers: 64, Held: controller.Never,
		Reads: []controller.Input{
			controller.On(record.Hosts, func(c controller.Change[*api.Host]) {
				if c.IsNewSpec() {
					c.Add(c.Key)
				}
			}),
			controller.SameKey(record.Identities.Kind, record.UnverifiedHosts.Kind, record.HostHistories.Kind, record.Installs.Kind),
			controller.On(record.Observations, noticeVolumes),
			controller.On(record.Allocations, noticeClaims),
			controller.Consults(record.Clusters.Kind, record.SiteConfigs.Kind, record.Images.Kind),
		},
		Owns: []*store.Kind{record.Hosts.Kind, record.Installs.Kind, record.Tokens.Kind, record.Links.Kind, record.Observations.Kind, record.Identities.Kind, record.HostHistories.Kind, record.UnverifiedHosts.Kind, record.Allocations.Kind, record.ClusterOrders.Kind, record.Authorities.Kind, record.Publications.Kind, record.StoredOptions.Kind},
	}
}

// noticeClaims leaves out the steps of a rollout, which no Host's status shows.
func noticeClaims(c controller.Change[*record.Allocation]) {
	for _, host := range record.ChangedClaims(c.Before, c.After) {
		if c.Created || c.Deleted || !looksAlike(c.Before.ClaimOn(host), c.After.ClaimOn(host)) {
			c.Add(host)
		}
	}
	if c.Created || c.Deleted {
		return
	}
	if c.Before.Tenant != c.After.Tenant {
		for _, claim := range c.After.Claims {
			c.Add(claim.Host)
		}
	}
	// The new steward's report may have come already.
	if c.After.Steward != c.Before.Steward && c.After.Steward != "" {
		c.Add(c.After.Steward)
	}
}

func looksAlike(a, b *record.Claim) bool {
	return a != nil && b != nil && a.UID == b.UID && a.Phase() == b.Phase() && a.Replacement() == b.Replacement() && a.Drain == b.Drain &&
		slices.Equal(a.PodCIDRs, b.PodCIDRs) && slices.Equal(a.Addresses, b.Addresses)
}

// Reconcile implements controller.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, name string, queue controller.Queue) error {
	transact := r.Store.Decide
	if _, claim := record.HolderOf(r.Store.Snapshot(), name); claim != nil && claim.IsWiping() {
		// A cluster's hosts confirm their wipes together, and each changes the allocation that all have read.
		transact = r.Store.Update
	}
	return transact(ctx, func(tx *store.Tx) error { return r.step(tx, name, queue) })
}

func (r *Reconciler) step(tx *store.Tx, name string, queue controller.Queue) error {
	old := record.Hosts.Get(tx, name)
	if old == nil {
		record.Links.Delete(tx, name)
		return nil
	}
	if err := record.InheritHistory(tx, name); err != nil {
		return err
	}
	presence := r.Presence(name)
	if presence.Liveness == fleet.Undecided {
		queue.AddAfter(name, time.Until(presence.DecidedAt))
	}
	if presence.Report != nil {
		if err := record.HearOfWipe(tx, name, presence.Report.Wiped, presence.Report.WipedFrom); err != nil {
			return err
		}
		if err := record.HearOfInstall(tx, old, presence.Report.Installed, presence.Report.Facts); err != nil {
			return err
		}
		if err := takeReport(tx, old, presence.Report); err != nil {
			return err
		}
		if err := record.Hear(tx, name, presence.Report.Holding); err != nil {
			return err
		}
	}
	// describe edits the labels and conditions in place, and assigns anew whatever else it changes.
	host := *old
	host.Labels, host.Status.Conditions = maps.Clone(old.Labels), slices.Clone(old.Status.Conditions)
	describe(tx, &host, presence)
	describeInventory(tx, &host, old.Status.Facts)
	if maps.Equal(old.Labels, host.Labels) && reflect.DeepEqual(&old.Status, &host.Status) {
		return nil
	}
	return cmp.Or(announce(tx, old, &host), record.Hosts.Put(tx, &host))
}

// takeReport acts on the parts of a report that concern the host's cluster. Each counts only for the claim that it names.
func takeReport(tx *store.Tx, host *api.Host, report *protocol.Report) error {
	allocation, claim := record.HolderOf(tx, host.Name)
	if err := trust.TakeBack(tx, allocation, claim, report.Holding); err != nil {
		return err
	}
	switch {
	case claim == nil:
		return nil
	case claim.IsWiping() && report.Wiped == claim.UID:
		if err := record.ConfirmWipe(tx, allocation, host.Name); err != nil {
			return err
		}
		return record.AddEvent(tx, "Host", host, record.Event{Reason: "Wiped", Message: "erased all of cluster " + allocation.Cluster})
	case allocation.Steward == host.Name && report.Claim == claim.UID && report.Cluster != nil:
		return observe(tx, allocation, *report.Cluster)
	}
	return nil
}

func announce(tx *store.Tx, old, host *api.Host) error {
	switch {
	case host.Status.Phase == api.HostQuarantined && old.Status.Phase != api.HostQuarantined:
		return record.AddEvent(tx, "Host", host, record.Event{Warning: true, Reason: "Quarantined", Message: host.Status.Progress.Problem})
	case record.IsConnected(old) && !record.IsConnected(host) && !record.Installs.Get(tx, host.Name).IsUnderWay():
		return record.AddEvent(tx, "Host", host, record.Event{Warning: true, Reason: "Silent", Message: fmt.Sprintf("the agent of %s stopped answering", host.Name)})
	}
	return nil
}

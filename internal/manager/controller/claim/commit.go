package claim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/addressing"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// current returns the Cluster if neither its spec nor its allocation has changed since the proposal.
func (p *proposal) current(tx *store.Tx) (*api.Cluster, error) {
	cluster := record.Clusters.Get(tx, store.KeyOf(p.cluster))
	if cluster == nil || cluster.UID != p.cluster.UID || cluster.Generation != p.cluster.Generation || cluster.DeletionTimestamp != nil ||
		record.AllocationFor(tx, cluster) != p.held {
		return nil, errStale
	}
	return cluster, nil
}

func (p *proposal) commit(tx *store.Tx) error {
	cluster, err := p.current(tx)
	if err = cmp.Or(err, p.fault); err != nil {
		return err
	}
	if record.Releases.Get(tx, p.release.Name) != p.release || !limitsAlike(record.Tenants.Get(tx, cluster.Namespace), p.tenant) {
		return errStale
	}
	var names []string
	for _, read := range p.taken {
		host := record.Hosts.Get(tx, read.Name)
		if holder, _ := record.HolderOf(tx, read.Name); holder != nil || host == nil || host.UID != read.UID || !fitsAlike(read, host) ||
			record.IsUnverified(tx, read.Name) || !record.MayServe(tx, read.Name, cluster.Namespace) {
			return errStale
		}
		names = append(names, read.Name)
	}
	if err := p.checkQuota(tx); err != nil {
		return err
	}
	allocation := record.DraftOf(tx, p.next)
	if err := addressing.Assign(tx, cluster, allocation.Allocation); err != nil {
		return err
	}
	if err := p.revive(tx, allocation); err != nil {
		return err
	}
	if err := record.Place(tx, allocation); err != nil {
		return err
	}
	record.Refusals.Delete(tx, allocation.Name)
	if err := p.finishReplacement(tx, cluster); err != nil {
		return err
	}
	if p.authorities != nil {
		if err := record.Authorities.Put(tx, p.authorities); err != nil {
			return err
		}
		// Validation freezes the network once status.version is set,
		// so it is set with the claim and not a moment later.
		pinned := new(*cluster)
		pinned.Status.Version, pinned.Status.EndpointMode = allocation.Version, allocation.Mode
		if err := record.Clusters.Put(tx, pinned); err != nil {
			return err
		}
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	return record.AddEvent(tx, "Cluster", cluster, record.Event{Reason: "Claimed", Message: "claimed " + text.List(names)})
}

// refusedBy turns the errors of commit that the operator must mend into a refusal, and reports whether err was one.
func (p *proposal) refusedBy(err error) bool {
	if quota, ok := errors.AsType[overQuota](err); ok {
		p.setRefusal(quota.reason, quota.message)
		p.lack.quota = true
	} else if _, ok := errors.AsType[*addressing.Refusal](err); ok {
		p.setRefusal(api.ReasonUnschedulable, err.Error())
		p.lack.addresses = true
	} else if _, taken := errors.AsType[*store.TakenError](err); taken {
		p.lack.addresses = true
		// The error names the other owner, who may be another tenant.
		p.setRefusal(api.ReasonUnschedulable, fmt.Sprintf("the store refused the claim of cluster %q, since a part of it has an owner. Have an administrator run `muster check`.", p.cluster.Name))
	} else if errors.Is(err, store.ErrTooLarge) {
		p.setRefusal(api.ReasonUnschedulable, fmt.Sprintf("the store refused the claim of cluster %q: %v. Lower a count.", p.cluster.Name, err))
	}
	return p.refusal != nil
}

func (p *proposal) refuse(tx *store.Tx) error {
	cluster, err := p.current(tx)
	if err != nil {
		return err
	}
	refusal := *p.refusal
	refusal.Since = tx.Revision()
	old := record.Refusals.Get(tx, refusal.Name)
	if old != nil {
		refusal.Since = old.Since
	}
	if err := record.Refusals.Put(tx, &refusal); err != nil || (old != nil && old.Reason == refusal.Reason) {
		return err
	}
	return record.AddEvent(tx, "Cluster", cluster, record.Event{Warning: refusal.Reason == api.ReasonUnschedulable, Reason: refusal.Reason, Message: refusal.Message})
}

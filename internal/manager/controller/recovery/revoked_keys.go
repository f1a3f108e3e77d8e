package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/backup/escrow"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// A restored store admits the agents' keys that were revoked after its backup, and only the seals say which those are.
// A revocation changes no plan, so even a host that agrees with the store is asked for its seal, before it gets a new one.

func isRevoked(view store.View, host string) bool {
	identity := record.Identities.Get(view, host)
	return identity != nil && identity.Revoked
}

func hasUnreadSeal(view store.View, unverified *record.UnverifiedHost) bool {
	return unverified != nil && !unverified.SealRead && unverified.Holding != nil && isFromLostTime(view, unverified.Holding.Escrow) &&
		record.Hosts.Get(view, unverified.Name) != nil && !isRevoked(view, unverified.Name)
}

// AwaitedSeals returns the hosts whose seals must be read before an unverified host is believed. A host's own seal cannot speak for it.
// While the site is frozen that takes the whole of its cluster's control plane, and afterwards those that have reported, if any has.
func AwaitedSeals(view store.View, unverified *record.UnverifiedHost) (hosts []string) {
	if hasUnreadSeal(view, unverified) {
		hosts = append(hosts, unverified.Name)
	}
	allocation, claim := record.HolderOf(view, unverified.Name)
	if claim == nil || claim.IsWiping() || record.Hosts.Get(view, unverified.Name) == nil {
		return hosts
	}
	var silent []string
	witnessed := false
	for _, other := range allocation.Claims {
		if !other.IsControlPlane() || other.Host == unverified.Name || other.IsWiping() || record.Hosts.Get(view, other.Host) == nil || isRevoked(view, other.Host) {
			continue
		}
		switch theirs := record.UnverifiedHosts.Get(view, other.Host); {
		case hasUnreadSeal(view, theirs):
			hosts = append(hosts, other.Host)
		case theirs != nil && !theirs.Heard:
			silent = append(silent, other.Host)
		case theirs == nil || holds(view, other):
			witnessed = true
		}
	}
	if witnessed && !record.Frozen(view) {
		return hosts
	}
	return append(hosts, silent...)
}

// readSeal takes back the revocations that a host's seal has. A host that has gone before it answered counts as silent again.
func (s *Routes) readSeal(ctx context.Context, host string) error {
	view := s.Store.Snapshot()
	unverified := record.UnverifiedHosts.Get(view, host)
	if !hasUnreadSeal(view, unverified) {
		return nil
	}
	patience, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	seal, err := s.askForSeal(patience, view, host, unverified.Holding.ClusterUID)
	if err == nil || errors.Is(err, escrow.ErrForeign) {
		return s.takeBackRevokedKeys(ctx, host, seal)
	}
	return errors.Join(fmt.Errorf("reading the seal of host %s: %w", host, err), s.Store.Update(ctx, func(tx *store.Tx) error {
		unverified := record.UnverifiedHosts.Get(tx, host)
		if !hasUnreadSeal(tx, unverified) || record.IsConnected(record.Hosts.Get(tx, host)) {
			return nil
		}
		return record.UnverifiedHosts.Put(tx, &record.UnverifiedHost{ObjectMeta: metav1.ObjectMeta{Name: host}, Expected: unverified.Expected})
	}))
}

// takeBackRevokedKeys takes nil for a seal that does not open.
func (s *Routes) takeBackRevokedKeys(ctx context.Context, keeper string, seal *escrow.Contents) error {
	if seal != nil && seal.Records != nil {
		view := s.Store.Snapshot()
		later := slices.DeleteFunc(slices.Clone(seal.Hosts), func(host escrow.Host) bool { return !joinedInLostTime(view, host) })
		if err := each(ctx, s.Store, later, func(tx *store.Tx, host escrow.Host) error { return record.TakeBackRevocation(tx, host.Identity) }); err != nil {
			return err
		}
	}
	return s.Store.Update(ctx, func(tx *store.Tx) error {
		unverified := record.UnverifiedHosts.Get(tx, keeper)
		if unverified == nil {
			return nil
		}
		read := *unverified
		read.SealRead = true
		return record.UnverifiedHosts.Put(tx, &read)
	})
}

func unreadSeals(view store.View) []api.Difference {
	var hosts []string
	for unverified := range record.UnverifiedHosts.All(view) {
		if hasUnreadSeal(view, unverified) {
			hosts = append(hosts, unverified.Name)
		}
	}
	if len(hosts) == 0 {
		return nil
	}
	return []api.Difference{{
		Kind: api.SilentHosts, Hosts: hosts, Found: []string{text.List(hosts) + ": its seal, which may revoke other hosts, has yet to be read"},
		Next: "Wait a moment. If this lasts, the leader's log says why; `muster host revoke " + text.Arguments(hosts[:1]) + "` goes on without that seal",
	}}
}

package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/escrow"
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

func hasUnreadSeal(view store.View, doubt *record.Doubt) bool {
	return doubt != nil && !doubt.SealRead && doubt.Holding != nil && isFromLostTime(view, doubt.Holding.Escrow) &&
		record.Hosts.Get(view, doubt.Name) != nil && !isRevoked(view, doubt.Name)
}

// AwaitedSeals returns the hosts whose seals must be read before a host in doubt is believed. A host's own seal cannot speak for it.
// While the site is frozen that takes the whole of its cluster's control plane, and afterwards those that have reported, if any has.
func AwaitedSeals(view store.View, doubt *record.Doubt) (hosts []string) {
	if hasUnreadSeal(view, doubt) {
		hosts = append(hosts, doubt.Name)
	}
	allocation, member := record.HolderOf(view, doubt.Name)
	if member == nil || member.Stage == record.Wiping || record.Hosts.Get(view, doubt.Name) == nil {
		return hosts
	}
	var silent []string
	witnessed := false
	for _, other := range allocation.Members {
		if !other.IsControlPlane() || other.Host == doubt.Name || other.Stage == record.Wiping || record.Hosts.Get(view, other.Host) == nil || isRevoked(view, other.Host) {
			continue
		}
		switch theirs := record.Doubts.Get(view, other.Host); {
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
	doubt := record.Doubts.Get(view, host)
	if !hasUnreadSeal(view, doubt) {
		return nil
	}
	patience, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	seal, err := s.askForSeal(patience, view, host, doubt.Holding.ClusterUID)
	if err == nil || errors.Is(err, escrow.ErrForeign) {
		return s.takeBackRevokedKeys(ctx, host, seal)
	}
	return errors.Join(fmt.Errorf("reading the seal of host %s: %w", host, err), s.Store.Update(ctx, func(tx *store.Tx) error {
		doubt := record.Doubts.Get(tx, host)
		if !hasUnreadSeal(tx, doubt) || record.IsConnected(record.Hosts.Get(tx, host)) {
			return nil
		}
		return record.Doubts.Put(tx, &record.Doubt{ObjectMeta: metav1.ObjectMeta{Name: host}, Expected: doubt.Expected})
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
		doubt := record.Doubts.Get(tx, keeper)
		if doubt == nil {
			return nil
		}
		read := *doubt
		read.SealRead = true
		return record.Doubts.Put(tx, &read)
	})
}

func unreadSeals(view store.View) []api.Difference {
	var hosts []string
	for doubt := range record.Doubts.All(view) {
		if hasUnreadSeal(view, doubt) {
			hosts = append(hosts, doubt.Name)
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

package actions

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/ipam"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// move is a host's word that it has other addresses than its claim.
type move struct {
	claim record.Claim
	to    []netip.Prefix
	// unknown is why the host could not say which.
	unknown error
}

// askAddresses returns none from an agent that cannot take up new ones.
func (a *Actions) askAddresses(ctx context.Context, claim record.Claim, want netip.Addr) ([]netip.Prefix, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := a.Fleet.Call(ctx, claim.Host, protocol.Call{Addresses: &protocol.AddressesCall{Known: claim.Addresses, Want: want}})
	if err != nil {
		return nil, err
	}
	found := reply.Addresses
	isOdd := func(p netip.Prefix) bool { return !p.IsValid() || !p.Addr().IsGlobalUnicast() || p.Addr().Is4In6() }
	if len(found) > 2 || slices.ContainsFunc(found, isOdd) || len(found) == 2 && found[0].Addr().Is4() == found[1].Addr().Is4() {
		return nil, route.Errorf(http.StatusConflict, "the agent of host %q names addresses that no node can have; see `muster host check %[1]s`", claim.Host)
	}
	return found, nil
}

// findMove returns nil for a host that has the addresses of its claim. Without want, a spec.address that has been changed picks the address.
func (a *Actions) findMove(ctx context.Context, view store.View, claim record.Claim, want netip.Addr) (*move, error) {
	host := record.Hosts.Get(view, claim.Host)
	if written, _ := netip.ParseAddr(host.Spec.Address); !want.IsValid() && written != claim.Addresses[0].Addr() {
		want = written
	}
	found, err := a.askAddresses(ctx, claim, want)
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0 && (want.IsValid() || record.HasLostAddress(host)):
		return nil, agentTooOld(claim.Host)
	case len(found) == 0 || slices.Equal(found, claim.Addresses):
		return nil, nil
	}
	return &move{claim: claim, to: found}, nil
}

func agentTooOld(host string) error {
	return route.Errorf(http.StatusConflict, "the agent of host %q is too old for a change of address; have an administrator run `muster upgrade agents` first", host)
}

// checkStewards refuses a member's move while a steward might not know it at its new address, and add it a second time.
func (a *Actions) checkStewards(ctx context.Context, view store.View, allocation *record.Allocation) error {
	for _, claim := range allocation.Claims {
		if !claim.IsControlPlane() || !record.IsConnected(record.Hosts.Get(view, claim.Host)) {
			continue
		}
		if found, err := a.askAddresses(ctx, claim, netip.Addr{}); err == nil && len(found) == 0 {
			return agentTooOld(claim.Host)
		}
	}
	return nil
}

// findMembersMoves returns the moves of the control-plane hosts that have lost their addresses.
func (a *Actions) findMembersMoves(ctx context.Context, view store.View, allocation *record.Allocation) (moves []*move) {
	for _, claim := range allocation.Claims {
		if !claim.IsControlPlane() || !record.HasLostAddress(record.Hosts.Get(view, claim.Host)) {
			continue
		}
		if found, err := a.findMove(ctx, view, claim, netip.Addr{}); err != nil {
			moves = append(moves, &move{claim: claim, unknown: err})
		} else if found != nil {
			moves = append(moves, found)
		}
	}
	return moves
}

// check refuses addresses that have another owner, or with which the host could not work. With together, all members move at once.
func (m *move) check(view store.View, caller *auth.Caller, together bool) error {
	if m.unknown != nil {
		return m.unknown
	}
	name := m.claim.Host
	allocation, claim := record.HolderOf(view, name)
	if claim == nil || claim.UID != m.claim.UID || !slices.Equal(claim.Addresses, m.claim.Addresses) {
		return route.Errorf(http.StatusConflict, "the claim of host %q has changed meanwhile; see `muster describe host %[1]s`", name)
	}
	refuse := func(format string, args ...any) error {
		return route.Errorf(http.StatusConflict, "host %q cannot rejoin at %s: %s. Give it another address, or run `muster host replace %[1]s`", name, m.to[0], fmt.Sprintf(format, args...))
	}
	if caller.Role != api.RoleAdmin && !m.isForTenant(record.Hosts.Get(view, name)) {
		return route.Errorf(http.StatusForbidden, "host %q has the address %s now, which is outside its subnet or is not its spec.address; "+
			"ask an administrator to run `muster host rejoin %[1]s`", name, m.to[0])
	}
	for _, pods := range allocation.Pods {
		if family := ipam.FamilyOf(pods.Prefix.Addr()); !family.Pick(m.to).IsValid() {
			return refuse("it has no %s address, which the pod range %s needs", family, pods.Prefix)
		}
	}
	moved := *claim
	if moved.Addresses = m.to; slices.Contains(record.ClusterOf(view, allocation).Spec.FrontGroups(), claim.Group) && !allocation.CanForward(moved) {
		return refuse("it could no longer hold the cluster's floating address %s, which is in another subnet", allocation.Floating)
	}
	for _, prefix := range m.to {
		address := prefix.Addr()
		if slices.ContainsFunc(claim.Addresses, func(p netip.Prefix) bool { return p.Addr() == address }) {
			continue
		}
		for _, own := range slices.Concat(allocation.Pods, allocation.Services) {
			if own.Prefix.Contains(address) {
				return refuse("%s lies in the cluster's own range %s", address, own.Prefix)
			}
		}
		if owner, named := m.ownerOf(view, address, together); owner != "" && caller.Role == api.RoleAdmin {
			return refuse("%s belongs to %s (%s)", address, owner, named)
		} else if owner != "" {
			return refuse("%s belongs to %s", address, owner)
		}
	}
	return nil
}

// isForTenant keeps a tenant, who may be root on the host, from pointing the site's proxies at any address that it likes.
func (m *move) isForTenant(host *api.Host) bool {
	written, _ := netip.ParseAddr(host.Spec.Address)
	if written.IsValid() && written != m.to[0].Addr() {
		return false
	}
	return !slices.ContainsFunc(m.to, func(next netip.Prefix) bool {
		return next.Addr() != written && !slices.ContainsFunc(m.claim.Addresses, func(old netip.Prefix) bool { return old.Masked() == next.Masked() })
	})
}

// ownerOf returns what else has an address, and for administrators which one. Hosts may swap theirs: one that has lost its address has no more use of it.
func (m *move) ownerOf(view store.View, address netip.Addr, together bool) (owner, named string) {
	alone := netipx.IPRangeFrom(address, address)
	if held := record.HeldRanges(view, alone); len(held) > 0 {
		return "a cluster", held[0].Allocation.Cluster
	}
	for _, equipment := range slices.AppendSeq(record.ManagerAddresses(view), record.EquipmentWithin(view, alone)) {
		if equipment.Address == address && (equipment.What != record.Machine || equipment.Source != "host "+m.claim.Host) {
			return string(equipment.What), "known from " + equipment.Source
		}
	}
	for _, other := range record.HostsWithin(view, alone) {
		if host := record.Hosts.Get(view, other); other != m.claim.Host && (!record.HasLostAddress(host) || host.Spec.Address == address.String()) {
			return "another host", other + "; if that has moved too, rejoin it or clear its spec.address first"
		}
	}
	for allocation := range record.Allocations.All(view) {
		for _, other := range allocation.Claims {
			if !slices.ContainsFunc(other.Addresses, func(p netip.Prefix) bool { return p.Addr() == address }) {
				continue
			}
			// etcd lists no address twice.
			sameEtcd := !together && other.IsControlPlane() && m.claim.IsControlPlane() && allocation.ClaimOn(m.claim.Host) != nil
			if sameEtcd || !record.HasLostAddress(record.Hosts.Get(view, other.Host)) {
				return "another host", other.Host + "; if that has moved too, rejoin it first"
			}
		}
	}
	return "", ""
}

// store also corrects a spec.address, which would pick the old address at the host's next claim.
func (m *move) store(tx *store.Tx) error {
	allocation, _ := record.HolderOf(tx, m.claim.Host)
	if err := record.ChangeAddresses(tx, allocation, m.claim.Host, m.to); err != nil {
		return err
	}
	host, address := record.Hosts.Get(tx, m.claim.Host), m.to[0].Addr().String()
	if host.Spec.Address == "" || host.Spec.Address == address {
		return nil
	}
	host = host.DeepCopy()
	host.Spec.Address = address
	host.Generation++
	return record.Hosts.Put(tx, host)
}

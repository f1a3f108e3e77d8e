package record

import (
	"net/netip"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/rollout"
)

// The exported functions of this file are the only ways to write an allocation or its orders. Each has one calling package, which
// internal/architecture checks. Pass each the allocation that the same transaction has read.

func edit(tx *store.Tx, allocation *Allocation, change func(*Draft)) error {
	next := DraftOf(tx, allocation)
	change(next)
	return put(tx, next)
}

// Place stores the hosts and addresses that have been chosen for a cluster. It is how an allocation comes to be, and gains claims.
func Place(tx *store.Tx, next *Draft) error {
	next.noteTenant(tx)
	return put(tx, next)
}

// GrantAddresses stores what a cluster's Services hold.
func GrantAddresses(tx *store.Tx, allocation *Allocation, addresses ServiceAddresses) error {
	return edit(tx, allocation, func(d *Draft) { d.Addresses = addresses })
}

// SurrenderAddress takes a Service's address from a cluster whose hosts have shown, after a restore, that they gave it up.
func SurrenderAddress(tx *store.Tx, allocation *Allocation, address netip.Addr) error {
	return edit(tx, allocation, func(d *Draft) {
		d.Addresses.Held = slices.DeleteFunc(slices.Clone(d.Addresses.Held), func(held ServiceAddress) bool { return held.Address == address })
	})
}

// NoteTenant copies into an allocation what must outlive its Tenant.
func NoteTenant(tx *store.Tx, allocation *Allocation) error {
	return edit(tx, allocation, func(d *Draft) { d.noteTenant(tx) })
}

// Advance stores the steps of a rollout or a deletion. It ignores any change to which hosts and addresses the cluster holds.
func Advance(tx *store.Tx, next *Draft) error {
	return edit(tx, allocations.Get(tx, next.Name), func(d *Draft) {
		d.Progress, d.Reboot, d.GatewaysOnly, d.Wipe, d.Orders = next.Progress, next.Reboot, next.GatewaysOnly, next.Wipe, next.Orders
		for i, claim := range next.Claims {
			d.Claims[i].State, d.Claims[i].EraseVolumes = claim.State, claim.EraseVolumes
		}
	})
}

// ConfirmWipe frees a host on its agent's word that it has erased its claim.
func ConfirmWipe(tx *store.Tx, allocation *Allocation, host string) error {
	if err := quarantineIfAsked(tx, allocation, *allocation.ClaimOn(host)); err != nil {
		return err
	}
	if err := orderEraseOnLeaving(tx, allocation, *allocation.ClaimOn(host)); err != nil {
		return err
	}
	return dropClaim(tx, DraftOf(tx, allocation), host)
}

// WriteOff frees a host on an operator's word that it uses nothing any more.
func WriteOff(tx *store.Tx, allocation *Allocation, host string) error {
	next := DraftOf(tx, allocation)
	next.PlaceAgain()
	return dropClaim(tx, next, host)
}

// Surrender frees a host that, after a restore, turns out to run another cluster. Nothing is wiped.
func Surrender(tx *store.Tx, allocation *Allocation, host string) error {
	return WriteOff(tx, allocation, host)
}

// dropClaim frees a host and its blocks. The host remembers whom it served, and an allocation goes with its last claim.
func dropClaim(tx *store.Tx, next *Draft, host string) error {
	if err := rememberService(tx, next.Allocation, *next.ClaimOn(host)); err != nil {
		return err
	}
	next.Claims = slices.DeleteFunc(next.Claims, func(c Claim) bool { return c.Host == host })
	if cluster := ClusterOf(tx, next.Allocation); len(next.Claims) == 0 || cluster == nil || cluster.DeletionTimestamp != nil {
		PruneOptions(tx, next.Allocation, nil)
	}
	if len(next.Claims) > 0 {
		return put(tx, next)
	}
	for _, kind := range []*store.Kind{allocations.Kind, clusterOrders.Kind, Authorities.Kind, Observations.Kind, Publications.Kind} {
		tx.Delete(kind, next.Name)
	}
	return nil
}

// AskReplacement asks for another host in a host's place. An administrator's order stays so when the tenant repeats it.
// An earlier order to erase the host's volumes lapses.
func AskReplacement(tx *store.Tx, allocation *Allocation, host string, byTenant bool) error {
	old := allocation.ClaimOn(host)
	return setReplacement(tx, allocation, host, lifecycle.AskReplacement, byTenant && (old.Replacement() != lifecycle.Asked || old.TenantAsked))
}

// CancelReplacement takes that back, for a host that has not begun to leave.
func CancelReplacement(tx *store.Tx, allocation *Allocation, host string) error {
	return setReplacement(tx, allocation, host, lifecycle.CancelReplacement, false)
}

func setReplacement(tx *store.Tx, allocation *Allocation, host string, event lifecycle.Event, byTenant bool) error {
	next := DraftOf(tx, allocation)
	claim := next.ClaimOn(host)
	if err := claim.Do(event, time.Now()); err != nil {
		return err
	}
	claim.TenantAsked, claim.EraseVolumes = byTenant, false
	// The new round also clears the refusal of a replacement that is taken back.
	next.PlaceAgain()
	return put(tx, next)
}

// AskFreshEtcd has a host's member leave etcd once the others can spare it, and join anew.
func AskFreshEtcd(tx *store.Tx, allocation *Allocation, host string) error {
	next := DraftOf(tx, allocation)
	if err := next.ClaimOn(host).Do(lifecycle.AskFreshEtcd, time.Now()); err != nil {
		return err
	}
	return put(tx, next)
}

// ChangeAddresses has the cluster know a host by other addresses. The claim keeps all else.
func ChangeAddresses(tx *store.Tx, allocation *Allocation, host string, addresses []netip.Prefix) error {
	next, c := DraftOf(tx, allocation), allocation.Rollout()
	if err := rollout.Readdress(c, c.Host(host), EtcdHasRun(tx, allocation), time.Now()); err != nil {
		return err
	}
	next.Take(c)
	next.ClaimOn(host).Addresses = addresses
	return put(tx, next)
}

// SetDrain begins or ends a tenant's drain of a host.
func SetDrain(tx *store.Tx, allocation *Allocation, host string, drain bool) error {
	return edit(tx, allocation, func(d *Draft) { d.ClaimOn(host).Drain = drain })
}

// GiveUpVolumes is the order to erase one host's volumes when it is wiped.
func GiveUpVolumes(tx *store.Tx, allocation *Allocation, host string) error {
	return ReviseEraseOrders(tx, allocation, func(c Claim) bool { return c.EraseVolumes || c.Host == host })
}

// GiveUpRootData lets one reinstall go on that is waiting for what the host has on its root file system. It gives up no other volume.
func GiveUpRootData(tx *store.Tx, allocation *Allocation, host string) error {
	return edit(tx, allocation, func(d *Draft) { d.ClaimOn(host).Reinstall.GivenUp = true })
}

// GiveUpAllVolumes is GiveUpVolumes for every host of a tenant that is offboarded.
func GiveUpAllVolumes(tx *store.Tx, allocation *Allocation) error {
	return ReviseEraseOrders(tx, allocation, func(Claim) bool { return true })
}

// RevokeEraseOrders is for a backup that is being restored. Those orders may have lapsed since, unless the wipe had begun.
func RevokeEraseOrders(tx *store.Tx, allocation *Allocation) error {
	return edit(tx, allocation, func(d *Draft) {
		for i, claim := range d.Claims {
			d.Claims[i].EraseVolumes, d.Claims[i].Reinstall.GivenUp = claim.EraseVolumes && claim.IsWiping(), false
		}
	})
}

// ReviseEraseOrders says for each host whether its volumes are given up, as a write to the Cluster does.
func ReviseEraseOrders(tx *store.Tx, allocation *Allocation, isGivenUp func(Claim) bool) error {
	return edit(tx, allocation, func(d *Draft) {
		for i, claim := range d.Claims {
			d.Claims[i].EraseVolumes = isGivenUp(claim)
		}
	})
}

// OrderRestarts has the rollout restart every program of the cluster.
func OrderRestarts(tx *store.Tx, allocation *Allocation) error {
	return edit(tx, allocation, func(d *Draft) { d.Restarts++ })
}

// RequestSnapshot returns the name of the snapshot to come. It replaces an open order, whose snapshot may lack the latest writes.
func RequestSnapshot(tx *store.Tx, allocation *Allocation) (name string, err error) {
	err = edit(tx, allocation, func(d *Draft) {
		d.Snapshot = nil
		d.OrderSnapshot(api.SnapshotRequested, time.Now())
		name = d.Snapshot.Name
	})
	return name, err
}

// ExtendSnapshotOrder notes that the snapshot of the open order is still arriving.
func ExtendSnapshotOrder(tx *store.Tx, allocation *Allocation) error {
	return edit(tx, allocation, func(d *Draft) {
		d.Snapshot = &SnapshotOrder{Name: d.Snapshot.Name, Cause: d.Snapshot.Cause, Since: d.Snapshot.Now()}
	})
}

// CloseSnapshotOrder goes with the Snapshot that the open order asked for.
func CloseSnapshotOrder(tx *store.Tx, allocation *Allocation) error {
	return edit(tx, allocation, func(d *Draft) {
		if d.Snapshot.Cause == api.SnapshotUpgrade {
			d.SavedFor = d.Version
		}
		d.Snapshot = nil
	})
}

// RebuildEtcd is Draft.OrderRestore for a cluster that runs.
func RebuildEtcd(tx *store.Tx, allocation *Allocation, host string, from protocol.Restore) error {
	next := DraftOf(tx, allocation)
	if err := next.OrderRestore(host, from); err != nil {
		return err
	}
	return put(tx, next)
}

// AcceptReports stores, after a restore, an allocation as its hosts describe it.
func AcceptReports(tx *store.Tx, described *Allocation) error {
	return edit(tx, described, func(*Draft) {})
}

// TakeBack stores, after a restore, the allocation of a host's seal, and the orders in it. sealed and stored are the two versions of its Cluster.
func TakeBack(tx *store.Tx, allocation *Allocation, sealed, stored *api.Cluster) error {
	next := &Draft{allocation.Edit(), allocation.inlineOrders()}
	next.renumber(sealed.Generation, stored.Generation)
	return put(tx, next)
}

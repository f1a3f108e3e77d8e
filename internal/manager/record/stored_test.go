package record

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/store"
)

// ofFormat1 is an allocation as managers that know only format 1 write it.
const ofFormat1 = `{"metadata": {"name": "uid"}, "cluster": "default/shop", "generation": 3, "version": "v1.34.3", "mode": "hosts", "relieved": true,
	"pods": [{"prefix": "10.244.0.0/16", "private": true}], "services": [{"prefix": "10.96.0.0/16", "private": true}], "steward": "h1", "step": 4,
	"members": [
		{"host": "h1", "claim": "c1", "group": "control-plane", "addresses": ["192.0.2.1/24"], "architecture": "amd64", "setUp": true, "joining": true,
			"runs": {"node": {"version": "v1.34.3"}}, "seat": "Learning", "seated": 4, "seatSince": "2026-01-01T00:00:00Z"},
		{"host": "h2", "claim": "c2", "group": "general", "addresses": ["192.0.2.2/24"], "architecture": "amd64", "stage": "Draining",
			"turn": "Removed", "turnSince": "2026-01-01T00:00:00Z", "replace": "Asked", "parked": true},
		{"host": "h3", "claim": "c3", "group": "general", "addresses": ["192.0.2.3/24"], "architecture": "amd64", "standby": true}],
	"snapshot": {"name": "shop-1", "cause": "Upgrade", "since": "2026-01-01T00:00:00Z"}, "restore": {"seated": 4, "from": {"digest": "abc"}}, "savedFor": "v1.34.2"}`

func treeOf(t *testing.T, encoded []byte) (tree map[string]any) {
	if err := json.Unmarshal(encoded, &tree); err != nil {
		t.Fatal(err)
	}
	delete(tree, "metadata")
	return tree
}

func TestOrdersLeaveTheAllocationOnlyInFormat2(t *testing.T) {
	records, err := store.Open(t.Context(), memkv.New(), store.Options{Kinds: Kinds(), Key: make([]byte, store.KeySize), FirstFormat: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer records.Close()
	write := func(change func(*store.Tx, *Allocation) error) (*Allocation, map[string]any) {
		t.Helper()
		if err := records.Update(t.Context(), func(tx *store.Tx) error { return change(tx, Allocations.Get(tx, "uid")) }); err != nil {
			t.Fatal(err)
		}
		stored := Allocations.Get(records.Snapshot(), "uid")
		encoded, _ := json.Marshal(stored)
		return stored, treeOf(t, encoded)
	}
	old, _ := write(func(tx *store.Tx, _ *Allocation) error {
		var old Allocation
		if err := json.Unmarshal([]byte(ofFormat1), &old); err != nil {
			return err
		}
		return allocations.Put(tx, &old)
	})
	orders, want := OrdersOf(records.Snapshot(), old), treeOf(t, []byte(ofFormat1))
	want["restarts"] = 1.0
	if _, got := write(OrderRestarts); !reflect.DeepEqual(got, want) {
		t.Fatalf("in format 1 the allocation becomes\n%v\nand not\n%v", got, want)
	}

	write(func(tx *store.Tx, _ *Allocation) error { return tx.RaiseFormat(2) })
	moved, got := write(func(tx *store.Tx, a *Allocation) error { return Advance(tx, DraftOf(tx, a)) })
	if got["snapshot"] != nil || got["restore"] != nil || got["savedFor"] != nil || !reflect.DeepEqual(OrdersOf(records.Snapshot(), moved), orders) {
		t.Fatalf("in format 2 it is %v, with the orders %+v", got, OrdersOf(records.Snapshot(), moved))
	}
	sealed := moved.ForSeal(records.Snapshot())
	if closed, _ := write(CloseSnapshotOrder); closed != moved || OrdersOf(records.Snapshot(), closed).SavedFor != "v1.34.3" {
		t.Errorf("a snapshot's arrival wrote the allocation, or left the orders at %+v", OrdersOf(records.Snapshot(), closed))
	}
	write(func(tx *store.Tx, a *Allocation) error { return Advance(tx, &Draft{Allocation: a}) })
	if open := ClusterOrders.Get(records.Snapshot(), "uid"); open != nil {
		t.Errorf("without orders the store keeps %+v", open)
	}
	back, _ := write(func(tx *store.Tx, _ *Allocation) error { return TakeBack(tx, sealed, &api.Cluster{}, &api.Cluster{}) })
	if orders.Snapshot = nil; !reflect.DeepEqual(OrdersOf(records.Snapshot(), back), orders) {
		t.Errorf("a seal brings back the orders %+v", OrdersOf(records.Snapshot(), back))
	}
}

package claim

import (
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/placement"
)

// queueing is a line that hears of every change to a store.
type queueing struct {
	line
	t       *testing.T
	records *store.Store
	backend *memkv.Backend
}

func newQueueing(t *testing.T) *queueing {
	backend := memkv.New()
	records, err := store.Open(t.Context(), backend, store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(records.Close)
	return &queueing{t: t, records: records, backend: backend}
}

func (q *queueing) write(change func(*store.Tx) error) {
	q.t.Helper()
	from := q.records.Snapshot().Revision()
	if err := q.records.Update(q.t.Context(), change); err != nil {
		q.t.Fatal(err)
	}
	view, heard := q.records.Snapshot(), newNews()
	changes, _ := view.Since(from)
	for _, change := range changes {
		heard.add(view, change)
	}
	q.hear(view, heard)
}

func (q *queueing) put(kind *store.Kind, object store.Object) {
	q.t.Helper()
	q.write(func(tx *store.Tx) error { _, err := tx.Put(kind, object); return err })
}

func (q *queueing) create(keys ...string) {
	for _, key := range keys {
		namespace, name, _ := strings.Cut(key, "/")
		q.put(record.Clusters.Kind, &api.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(namespace + name)}})
	}
}

// refuseAll expects these clusters to be due, in this order, and has each sleep with its need.
func (q *queueing) refuseAll(after string, needs map[string]*need, want ...string) {
	q.t.Helper()
	var got []string
	for key, _ := q.next(time.Now()); key != ""; key, _ = q.next(time.Now()) {
		got = append(got, key)
		if needs[key] != nil {
			q.sleep(key, needs[key], 0)
		}
	}
	if !slices.Equal(got, want) {
		q.t.Fatalf("after %s these are due: %v, want %v", after, got, want)
	}
}

func TestTenantsAreServedInRotation(t *testing.T) {
	q := newQueueing(t)
	q.create("a/1", "a/2", "a/3", "b/1", "c/1", "b/2")
	q.refuseAll("their creation", nil, "a/1", "b/1", "c/1", "a/2", "b/2", "a/3")
}

func TestATenantThatHasSpentItsTimeHoldsUpNoOther(t *testing.T) {
	q := newQueueing(t)
	q.create("a/1", "a/2")
	key, _ := q.next(time.Now())
	q.sleep(key, &need{}, time.Hour)
	q.create("b/1", "b/2")
	q.refuseAll("an hour's work for a", nil, "b/1", "b/2")
	if _, wait := q.next(time.Now()); wait < 9*time.Hour || wait > 10*time.Hour {
		t.Errorf("a waits for %s", wait)
	}
	if key, _ := q.next(time.Now().Add(10 * time.Hour)); key != "a/2" {
		t.Errorf("in the end %q is next", key)
	}
}

func TestAWaitingClusterWakesOnlyForWhatItLacks(t *testing.T) {
	q := newQueueing(t)
	gpus := placement.Request{Groups: []api.WorkerGroup{{Name: "gpu", HostGroup: api.HostGroup{
		Count: 1, Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"gpu": "yes"}},
	}}}}
	needs := map[string]*need{"a/quota": {quota: true}, "a/gpu": {}, "a/range": {addresses: true, chosen: []string{"plain"}}}
	needs["a/gpu"].add(lack{hosts: &gpus})
	q.create("a/quota", "a/gpu", "a/range")
	all := []string{"a/quota", "a/gpu", "a/range"}
	q.refuseAll("their creation", needs, all...)

	host := func(name string, phase api.HostPhase, edit func(*api.Host)) {
		h := &api.Host{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: api.HostStatus{Phase: phase}}
		edit(h)
		q.put(record.Hosts.Kind, h)
	}
	gpu := func(h *api.Host) { h.Labels = map[string]string{"gpu": "yes"} }
	allocation := func(cluster string, hosts ...string) {
		next := &record.Allocation{ObjectMeta: metav1.ObjectMeta{Name: strings.ReplaceAll(cluster, "/", "")}, Cluster: cluster}
		for _, name := range hosts {
			next.Claims = append(next.Claims, record.Claim{Host: name})
		}
		q.put(record.Allocations.Kind, next)
	}
	host("plain", api.HostAvailable, func(*api.Host) {})
	host("busy", api.HostClaimed, gpu)
	host("theirs", api.HostAvailable, func(h *api.Host) { gpu(h); h.Spec.Tenant = "b" })
	q.put(record.Tenants.Kind, &api.Tenant{ObjectMeta: metav1.ObjectMeta{Name: "b"}})
	allocation("b/other", "x", "y")
	allocation("b/other", "x")
	allocation("a/own", "v", "w")
	q.refuseAll("changes that help none", needs)

	host("new", api.HostAvailable, gpu)
	q.refuseAll("a host that fits", needs, "a/gpu")
	host("plain", api.HostClaimed, func(*api.Host) {})
	q.refuseAll("the loss of a host whose address was in the way", needs, "a/range")
	allocation("a/own", "v")
	q.refuseAll("room under maxHosts", needs, "a/quota")
	q.write(func(tx *store.Tx) error { tx.Delete(record.Allocations.Kind, "bother"); return nil })
	q.refuseAll("the end of a cluster", needs, "a/range")
	tenant := &api.Tenant{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	q.put(record.Tenants.Kind, tenant)
	q.refuseAll("a change to their Tenant", needs, all...)
	tenant.Status.Hosts = 1
	q.put(record.Tenants.Kind, tenant)
	q.refuseAll("a change to its status", needs)
}

func TestAClusterLeavesTheLineWhenDeleted(t *testing.T) {
	q := newQueueing(t)
	needs := map[string]*need{"a/shop": {}}
	q.create("a/shop")
	q.refuseAll("a creation", needs, "a/shop")
	q.write(func(tx *store.Tx) error { record.Clusters.Delete(tx, "a/shop"); return nil })
	q.refuseAll("a deletion", needs)
	if len(q.tenants) > 0 {
		t.Errorf("the line keeps %v", q.tenants)
	}
}

package addressing

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/record/recordtest"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// tester is what testing.TB and rapid.T have in common.
type tester interface {
	Helper()
	Cleanup(func())
	Context() context.Context
	Fatalf(format string, args ...any)
}

// site is a real store, used as the claim controller uses it.
type site struct {
	*store.Store
	t       tester
	backend *memkv.Backend
}

func newSite(t tester) *site { return openSite(t, memkv.New()) }

func openSite(t tester, backend *memkv.Backend) *site {
	records, err := store.Open(t.Context(), backend, store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)})
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(records.Close)
	return &site{Store: records, t: t, backend: backend}
}

func (s *site) restart() {
	s.Close()
	*s = *openSite(s.t, s.backend)
}

func (s *site) write(change func(*store.Tx) error) {
	s.t.Helper()
	if err := s.Update(s.t.Context(), change); err != nil {
		s.t.Fatalf("%v", err)
	}
}

func (s *site) pool(name string, spec api.PoolSpec) {
	s.write(func(tx *store.Tx) error {
		return record.Pools.Put(tx, &api.Pool{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec})
	})
}

func (s *site) host(name string, addresses ...string) {
	s.write(func(tx *store.Tx) error {
		return record.Hosts.Put(tx, &api.Host{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: api.HostStatus{Addresses: addresses}})
	})
}

func (s *site) observe(cluster string, nodes ...protocol.NodeReport) {
	s.write(func(tx *store.Tx) error {
		return record.Observations.Put(tx, &record.Observation{ObjectMeta: metav1.ObjectMeta{Name: cluster}, Report: protocol.ClusterReport{Nodes: nodes}})
	})
}

func (s *site) allocation(cluster string) *record.Allocation {
	return record.Allocations.Get(s.Snapshot(), cluster)
}

// join adds hosts to a cluster, which need not exist yet.
func (s *site) join(name string, network api.Network, claims ...record.Claim) error {
	return s.Update(s.t.Context(), func(tx *store.Tx) error {
		cluster, allocation := joined(tx, name, network, claims...)
		if err := Assign(tx, cluster, allocation); err != nil {
			return err
		}
		return errors.Join(record.Clusters.Put(tx, cluster), recordtest.PutAllocation(tx, allocation))
	})
}

func joined(view store.View, name string, network api.Network, claims ...record.Claim) (*api.Cluster, *record.Allocation) {
	cluster := &api.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name)}, Spec: api.ClusterSpec{Network: network}}
	allocation := &record.Allocation{ObjectMeta: metav1.ObjectMeta{Name: name}, Cluster: "default/" + name}
	if stored := record.AllocationFor(view, cluster); stored != nil {
		allocation = stored.Edit()
	}
	allocation.Claims = append(allocation.Claims, claims...)
	slices.SortFunc(allocation.Claims, func(a, b record.Claim) int { return strings.Compare(a.Host, b.Host) })
	return cluster, allocation
}

// expect joins one host, and compares the cluster's ranges and the host's blocks with "pods services blocks".
func (s *site) expect(cluster string, network api.Network, host, want string) {
	s.t.Helper()
	if err := s.join(cluster, network, node(host)); err != nil {
		s.t.Fatalf("%v", err)
	}
	a := s.allocation(cluster)
	if got := fmt.Sprint(record.Prefixes(a.Pods), record.Prefixes(a.Services), a.ClaimOn(host).PodCIDRs); !strings.Contains(got, want) {
		s.t.Fatalf("host %s has %s, want %s", host, got, want)
	}
}

func (s *site) refused(err error, parts ...string) {
	s.t.Helper()
	if _, ok := errors.AsType[*Refusal](err); !ok {
		s.t.Fatalf("got %v, want a refusal", err)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			s.t.Fatalf("%q lacks %q", err, part)
		}
	}
}

func (s *site) do(cluster, host string, event lifecycle.Event) {
	s.write(func(tx *store.Tx) error {
		edited := record.Allocations.Get(tx, cluster).Edit()
		return errors.Join(edited.ClaimOn(host).Do(event, time.Now()), recordtest.PutAllocation(tx, edited))
	})
}

// wiped drops a host as a confirmed wipe does.
func (s *site) wiped(cluster, host string) {
	s.write(func(tx *store.Tx) error { return record.ConfirmWipe(tx, record.Allocations.Get(tx, cluster), host) })
}

// node is a claim with these addresses, or by default with one of each family.
func node(host string, addresses ...string) record.Claim {
	if len(addresses) == 0 {
		addresses = []string{"192.0.2.1/24", "2001:db8::1/64"}
	}
	return record.Claim{Host: host, Group: "workers", Addresses: prefixes(addresses...)}
}

func carrying(name string, blocks ...string) protocol.NodeReport {
	return protocol.NodeReport{Name: name, PodCIDRs: prefixes(blocks...)}
}

func prefixes(texts ...string) []netip.Prefix {
	var parsed []netip.Prefix
	for _, text := range texts {
		parsed = append(parsed, netip.MustParsePrefix(text))
	}
	return parsed
}

func podPool(ranges ...string) api.PoolSpec { return api.PoolSpec{Use: api.UsePods, Ranges: ranges} }

func pinned(pods ...string) api.Network { return api.Network{PodCIDRs: pods} }

var unpinned api.Network

package pool

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/record/recordtest"
	"github.com/muster/muster/internal/manager/store"
)

func TestStatusFollowsClustersAndHostsAndThenRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		records, err := store.Open(ctx, memkv.New(), store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)})
		if err != nil {
			t.Fatal(err)
		}
		defer records.Close()
		go controller.NewGroup(records, slog.New(slog.DiscardHandler), controller.NewLoop(&Reconciler{Store: records}, controller.Everything{})).Run(ctx)

		after := func(change func(*store.Tx) error, usage string, exhausted bool) {
			t.Helper()
			if err := records.Update(ctx, change); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Second)
			settled := records.Snapshot()
			status := record.Pools.Get(settled, "pods").Status
			if fmt.Sprint(status.Usage) != usage || meta.IsStatusConditionTrue(status.Conditions, api.PoolExhausted) != exhausted {
				t.Fatalf("the status is %+v, want %s and Exhausted=%t", status, usage, exhausted)
			}
			if time.Sleep(time.Minute); records.Snapshot().Revision() != settled.Revision() {
				t.Fatal("the controller keeps writing")
			}
		}
		after(func(tx *store.Tx) error {
			return record.Pools.Put(tx, &api.Pool{ObjectMeta: metav1.ObjectMeta{Name: "pods"}, Spec: api.PoolSpec{
				Use: api.UsePods, Ranges: []string{"10.0.0.0/15", "fd00::/16"}, MaskSize: api.MaskSize{IPv6: 96},
			}})
		}, "[{IPv4 0 2} {IPv6 0 1208925819614629174706176}]", false)
		after(func(tx *store.Tx) error {
			return record.Hosts.Put(tx, &api.Host{ObjectMeta: metav1.ObjectMeta{Name: "h1"}, Spec: api.HostSpec{Address: "10.1.0.1"}})
		}, "[{IPv4 0 1} {IPv6 0 1208925819614629174706176}]", false)
		after(func(tx *store.Tx) error {
			return recordtest.PutAllocation(tx, &record.Allocation{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Pods: []record.Range{
				{Prefix: netip.MustParsePrefix("10.0.0.0/16")}, {Prefix: netip.MustParsePrefix("fd00::/96")},
			}})
		}, "[{IPv4 1 0} {IPv6 1 1208925819614629174706175}]", true)
		after(func(tx *store.Tx) error {
			tx.Delete(record.Allocations.Kind, "a")
			return nil
		}, "[{IPv4 0 1} {IPv6 0 1208925819614629174706176}]", false)
	})
}

package admission

import (
	"net/netip"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/record/recordtest"
	"github.com/muster/muster/internal/manager/store"
)

func TestPoolRules(t *testing.T) {
	pool := func(name string, use api.PoolUse, ranges, exclude string) *api.Pool {
		return &api.Pool{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: api.PoolSpec{Use: use, Ranges: strings.Fields(ranges), Exclude: strings.Fields(exclude)}}
	}
	const hole = "10.96.0.0/12"
	pods, idle := pool("pods", api.UsePods, "10.0.0.0/8", hole), pool("idle", api.UsePods, "fd00::/32", "")
	resized := pods.DeepCopy()
	resized.Spec.MaskSize.IPv4 = 20

	records, err := store.Open(t.Context(), memkv.New(), store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)})
	if err != nil {
		t.Fatal(err)
	}
	defer records.Close()
	err = records.Update(t.Context(), func(tx *store.Tx) error {
		// The transaction fails if any write does.
		_, _ = record.Pools.Put(tx, pods), record.Pools.Put(tx, idle)
		_ = record.Clusters.Put(tx, &api.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "shop", UID: "shop"}})
		for name, held := range map[string]string{"shop": "10.1.0.0/16", "gone": "172.16.0.0/16"} {
			_ = recordtest.PutAllocation(tx, &record.Allocation{
				ObjectMeta: metav1.ObjectMeta{Name: name}, Cluster: "default/" + name,
				Pods: []record.Range{{Prefix: netip.MustParsePrefix(held)}}, Claims: []record.Claim{{Host: "host-of-" + name}},
			})
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}

	const shop = "10.1.0.0/16 of cluster default/shop. "
	for name, c := range map[string]struct {
		before, after *api.Pool
		// refusal is a part of the error; empty if the write is admitted.
		refusal string
	}{
		"no change":                     {pods, pods, ""},
		"growing":                       {pods, pool("pods", api.UsePods, "10.0.0.0/8 100.64.0.0/10", ""), ""},
		"another cut size":              {pods, resized, ""},
		"shrinking to what is used":     {pods, pool("pods", api.UsePods, "10.1.0.0/16", ""), ""},
		"a Pool in another's exclusion": {nil, pool("new", api.UseServices, hole, ""), ""},
		"a Pool over a pin":             {nil, pool("new", api.UsePods, "172.16.0.0/12", ""), ""},
		"a new use for an idle Pool":    {idle, pool("idle", api.UseServices, "fd00::/32", ""), ""},
		"deleting an idle Pool":         {idle, nil, ""},

		"overlapping an idle Pool":  {nil, pool("new", api.UseEndpoints, "fd00::1-fd00::6", ""), `shares fd00::1-fd00::6 with Pool "idle"`},
		"overlapping a Pool in use": {nil, pool("new", api.UseServices, "10.0.0.0/12", ""), `Pool "pods", where these are in use: ` + shop},
		"shrinking":                 {pods, pool("pods", api.UsePods, "10.128.0.0/9", ""), shop},
		"excluding one address":     {pods, pool("pods", api.UsePods, "10.0.0.0/8", hole+" 10.1.255.255"), shop},
		"a new use":                 {pods, pool("pods", api.UseServices, "10.0.0.0/8", hole), "spec.use cannot change while the Pool is in use: " + shop},
		"deleting":                  {pods, nil, "it is in use: " + shop},
		"excluding a pin outside":   {idle, pool("idle", api.UsePods, "fd00::/32", "172.16.0.0/24"), "default/gone (deleted; held until host host-of-gone is wiped"},
		"endpoints in a pin":        {nil, pool("new", api.UseEndpoints, "172.16.0.7", ""), "lie in 172.16.0.0/16"},
	} {
		t.Run(name, func(t *testing.T) {
			var before, after store.Object
			if c.before != nil {
				before = c.before
			}
			if c.after != nil {
				after = c.after
			}
			err := Rules().Check(records.Snapshot(), record.Pools.Kind, before, after)
			if c.refusal == "" && err != nil || c.refusal != "" && (!apierrors.IsForbidden(err) || !strings.Contains(err.Error(), c.refusal)) {
				t.Errorf("got %v, want %q", err, c.refusal)
			}
		})
	}
}

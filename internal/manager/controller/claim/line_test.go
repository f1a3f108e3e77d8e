package claim

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

func TestAClusterStaysInLineThroughAFreezeAndLeavesWhenDeleted(t *testing.T) {
	records, err := store.Open(t.Context(), memkv.New(), store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)})
	if err != nil {
		t.Fatal(err)
	}
	defer records.Close()
	var l line
	after := func(what string, want int, change func(*store.Tx) error) {
		t.Helper()
		if err := records.Update(t.Context(), change); err != nil {
			t.Fatal(err)
		}
		for whose, l := range map[string]*line{"a running manager": &l, "one that has just started": {}} {
			if got := len(l.waiting(records.Snapshot())); got != want {
				t.Fatalf("after %s, %d clusters wait at %s, want %d", what, got, whose, want)
			}
		}
	}
	freeze := func(frozen bool) func(*store.Tx) error {
		return func(tx *store.Tx) error {
			return record.Restores.Put(tx, &record.Restore{ObjectMeta: metav1.ObjectMeta{Name: record.SiteName}, Frozen: frozen})
		}
	}
	shop := &api.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "shop", UID: "1"}}
	after("nothing", 0, freeze(false))
	after("a creation", 1, func(tx *store.Tx) error { return record.Clusters.Put(tx, shop) })
	after("a freeze", 0, freeze(true))
	after("its end", 1, freeze(false))
	after("a deletion", 0, func(tx *store.Tx) error {
		record.Clusters.Delete(tx, store.KeyOf(shop))
		return nil
	})
	if len(l.keys) > 0 {
		t.Errorf("the line keeps %v", l.keys)
	}
}

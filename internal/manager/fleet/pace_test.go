package fleet

import (
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/record/recordtest"
	"github.com/muster/muster/internal/manager/store"
)

func TestReportsArePacedAcrossStreamsAndLeaveNoDebt(t *testing.T) {
	records, err := store.Open(t.Context(), memkv.New(), store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)})
	if err != nil {
		t.Fatal(err)
	}
	defer records.Close()
	free := records.Snapshot()
	if err := records.Update(t.Context(), func(tx *store.Tx) error {
		return recordtest.PutAllocation(tx, &record.Allocation{ObjectMeta: metav1.ObjectMeta{Name: "uid"}, Cluster: "shop/a", Claims: []record.Claim{{Host: "h"}}})
	}); err != nil {
		t.Fatal(err)
	}
	held := records.Snapshot()
	synctest.Test(t, func(t *testing.T) {
		var p paces
		wait := func(view store.View, bytes int) time.Duration {
			began := time.Now()
			p.await(view, "h", bytes, nil)
			return time.Since(began).Round(time.Second)
		}
		if took := wait(held, reportedAtOnce); took != 0 {
			t.Errorf("the burst waited %v", took)
		}
		replaced := make(chan struct{})
		close(replaced)
		for range 100 {
			if p.await(held, "h", 1<<20, replaced) {
				t.Fatal("a report was taken without its wait")
			}
		}
		if took := wait(held, 2*reportedPerSecond); took != 2*time.Second {
			t.Errorf("two seconds' worth waited %v", took)
		}
		if took := wait(free, 1<<20); took != 0 {
			t.Errorf("a host that has left its cluster waited %v", took)
		}
	})
}

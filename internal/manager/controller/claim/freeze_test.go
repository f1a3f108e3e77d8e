package claim

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/testenv"
)

// delayed is a Reconciler whose passes have got past the loop's fence, and wait there.
type delayed struct {
	*Reconciler
	until chan struct{}
}

func (d delayed) Reconcile(ctx context.Context, key string, queue controller.Queue) error {
	<-d.until
	return d.Reconciler.Reconcile(ctx, key, queue)
}

func TestAFreezeDuringAPassCostsNoClusterItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueueing(t)
		claims := delayed{&Reconciler{Store: q.records}, make(chan struct{})}
		stop := testenv.Background(controller.NewGroup(q.records, slog.New(slog.DiscardHandler), controller.NewLoop(claims, controller.Everything{})).Run)
		q.put(record.Clusters.Kind, &api.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "1", UID: "a1"}})
		synctest.Wait()
		q.put(record.Restores.Kind, &record.Restore{ObjectMeta: metav1.ObjectMeta{Name: record.SiteName}, Frozen: true})
		q.create("a/2", "a/3")
		synctest.Wait()
		close(claims.until)
		synctest.Wait()
		stop()
		q.tenants = claims.line.tenants
		q.refuseAll("a pass that met a freeze", nil, "a/1", "a/2", "a/3")
	})
}

func TestAStoreThatIsAwayCostsNoTenantItsShareOfTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueueing(t)
		q.create("a/1")
		q.put(record.Refusals.Kind, &record.Refusal{ObjectMeta: metav1.ObjectMeta{Name: "a1"}, Message: "an earlier cause"})
		q.backend.Freeze()
		claims := &Reconciler{Store: q.records}
		stop := testenv.Background(controller.NewGroup(q.records, slog.New(slog.DiscardHandler), controller.NewLoop(claims, controller.Everything{})).Run)
		time.Sleep(4 * time.Second)
		q.backend.Heal()
		synctest.Wait()
		stop()
		if refusal := record.Refusals.Get(q.records.Snapshot(), "a1"); refusal.Message == "an earlier cause" {
			t.Fatal("the cluster was not served")
		}
		if wait := time.Until(claims.line.tenants["a"].notBefore); wait > 0 {
			t.Errorf("the tenant's other clusters must wait for %s", wait)
		}
	})
}

package claim

import (
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/testenv"
)

func TestAPanicOverOneClusterCostsNoOtherItsPlaceInLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records, err := store.Open(t.Context(), memkv.New(), store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)})
		if err != nil {
			t.Fatal(err)
		}
		defer records.Close()
		cluster := func(name string, controlPlanes int32) *api.Cluster {
			return &api.Cluster{
				ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name), Generation: 1},
				Spec:       api.ClusterSpec{ControlPlane: api.HostGroup{Count: controlPlanes}},
			}
		}
		host := &api.Host{ObjectMeta: metav1.ObjectMeta{Name: "h1"}, Status: api.HostStatus{
			Phase: api.HostAvailable, Address: "192.0.2.1", Addresses: []string{"192.0.2.1/24"}, Facts: api.HostFacts{Architecture: "amd64"},
			Conditions: []metav1.Condition{{Type: api.HostConnected, Status: metav1.ConditionTrue}, {Type: api.HostChecksPassed, Status: metav1.ConditionTrue}},
		}}
		release := &api.Release{ObjectMeta: metav1.ObjectMeta{Name: "v1.34.3"}, Spec: api.ReleaseSpec{Files: []api.ReleaseFile{{Architecture: "amd64"}}}}
		if err := records.Update(t.Context(), func(tx *store.Tx) error {
			// Validation lets no cluster without a control plane in, and placing one panics.
			return errors.Join(record.Hosts.Put(tx, host), record.Releases.Put(tx, release), record.Clusters.Put(tx, cluster("a", 1)), record.Clusters.Put(tx, cluster("b", 0)))
		}); err != nil {
			t.Fatal(err)
		}

		before := controller.Panics()
		defer testenv.Background(controller.NewGroup(records, slog.New(slog.DiscardHandler), controller.NewLoop(&Reconciler{Store: records}, controller.Everything{})).Run)()
		time.Sleep(time.Second)
		first := controller.Panics()
		if view := records.Snapshot(); first == before || record.Allocations.Get(view, "a") == nil {
			t.Fatalf("after %d panics the sound cluster has the allocation %v and the refusal %v", first-before, record.Allocations.Get(view, "a"), record.Refusals.Get(view, "a"))
		}
		if time.Sleep(time.Minute); controller.Panics() == first {
			t.Error("the other cluster is not tried again")
		}
	})
}

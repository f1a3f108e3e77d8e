package agents

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

type noQueue struct{}

func (noQueue) Add(string)                     {}
func (noQueue) AddAfter(string, time.Duration) {}

func TestATransactionThatFailsGivesNoHostItsTimeAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records, err := store.Open(t.Context(), memkv.New(), store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)})
		if err != nil {
			t.Fatal(err)
		}
		defer records.Close()
		r := &Reconciler{Store: records, Patience: time.Minute}
		if err := errors.Join(records.Update(t.Context(), func(tx *store.Tx) error {
			host := &api.Host{ObjectMeta: metav1.ObjectMeta{Name: "h1"}, Status: api.HostStatus{Facts: api.HostFacts{Architecture: "amd64"}}}
			return errors.Join(record.Hosts.Put(tx, host), record.Identities.Put(tx, &record.Identity{ObjectMeta: host.ObjectMeta}),
				record.AgentUpgrades.Put(tx, &record.AgentUpgrade{
					ObjectMeta: metav1.ObjectMeta{Name: record.SiteName}, Order: "o", Trying: []string{"h1"}, Binaries: []api.AgentBinary{{Architecture: "amd64", Digest: "d"}},
				}))
		}), r.Reconcile(t.Context(), record.SiteName, noQueue{})); err != nil {
			t.Fatal(err)
		}

		time.Sleep(time.Minute)
		refused := errors.New("refused")
		if err := r.Reconcile(store.WithGuard(t.Context(), func(*store.Tx) error { return refused }), record.SiteName, noQueue{}); !errors.Is(err, refused) {
			t.Fatalf("the transaction ended with %v", err)
		}
		err = r.Reconcile(t.Context(), record.SiteName, noQueue{})
		if upgrade := record.AgentUpgrades.Get(records.Snapshot(), record.SiteName); err != nil || upgrade.Stopped == "" {
			t.Errorf("the host's time is up, and the upgrade is %+v (%v)", upgrade, err)
		}
	})
}

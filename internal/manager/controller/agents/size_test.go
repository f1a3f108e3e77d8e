package agents

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

func TestHundredsOfAttemptsMayEndAtOnce(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	records, err := store.Open(t.Context(), memkv.New(), store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)})
	must(err)
	defer records.Close()
	upgrade := &record.AgentUpgrade{
		ObjectMeta: metav1.ObjectMeta{Name: record.SiteName}, Order: "o", AtOnce: maxAtOnce, Trial: time.Minute,
		Binaries: []api.AgentBinary{{Architecture: "amd64", Digest: "d"}},
	}
	for i := range maxAtOnce {
		host := &api.Host{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("h", i)}}
		host.Status.Facts.Architecture, host.Status.Upgrade = "amd64", &api.HostUpgrade{Order: "o"}
		upgrade.Trying = append(upgrade.Trying, host.Name)
		must(records.Update(t.Context(), func(tx *store.Tx) error {
			return errors.Join(record.Hosts.Put(tx, host), record.Identities.Put(tx, &record.Identity{ObjectMeta: host.ObjectMeta, Key: host.Name}))
		}))
	}
	must(records.Update(t.Context(), func(tx *store.Tx) error { return record.AgentUpgrades.Put(tx, upgrade) }))

	r := &Reconciler{Store: records}
	for range maxAtOnce {
		must(r.Reconcile(t.Context(), record.SiteName, nil))
	}
	view := records.Snapshot()
	if now, events := record.AgentUpgrades.Get(view, record.SiteName), len(slices.Collect(record.Events.All(view))); !now.Done || events != maxAtOnce {
		t.Errorf("done is %t, with %d hosts still trying and %d events", now.Done, len(now.Trying), events)
	}
}

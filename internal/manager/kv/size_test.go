package kv_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/kv/etcdkv"
	"github.com/muster/muster/internal/manager/kv/kvtest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/testenv"
)

// The server has etcd's defaults, under which it never compacts.
func TestTheStoreStaysBoundedUnderEndlessWrites(t *testing.T) {
	t.Parallel()
	const logSlots, eventsKept = 1024, 20
	remote := kvtest.New(t, kvtest.OldEtcd, kvtest.Loopback(1)).Start().Remote("site")
	backend := await(t, dial(t, remote)).(*etcdkv.Backend)
	records := must(store.Open(t.Context(), backend, store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)}))
	defer records.Close()
	host := &api.Host{ObjectMeta: metav1.ObjectMeta{Name: "h1"}}
	for i := range 2 * logSlots {
		event := record.Event{Reason: "Chatter", Message: fmt.Sprint(i, strings.Repeat(".", 1000))}
		must(0, records.Update(t.Context(), func(tx *store.Tx) error { return record.AddEvent(tx, "Host", host, event) }))
	}
	entries, live := must(backend.List(t.Context(), "")), 0
	for _, entry := range entries {
		live += len(entry.Key) + len(entry.Value)
	}
	if want := 1 + logSlots + eventsKept; len(entries) != want {
		t.Errorf("the store has %d keys, want the head, the log and the last events: %d", len(entries), want)
	}

	admin := must(clientv3.New(clientv3.Config{Endpoints: remote.Servers}))
	defer admin.Close()
	isSmall := func() error {
		// bbolt counts freed pages only after further writes.
		must(admin.Put(t.Context(), "elsewhere", "x"))
		if used := must(admin.Status(t.Context(), remote.Servers[0])).DbSizeInUse; used > 3*int64(live) {
			return fmt.Errorf("etcd uses %d KiB for %d KiB of keys and values", used>>10, live>>10)
		}
		return nil
	}
	if isSmall() == nil {
		t.Fatal("the writes left too little history to tell")
	}
	go backend.KeepCompacted(300*time.Millisecond, slog.New(slog.DiscardHandler))
	testenv.Eventually(t, "the store is small again", isSmall)
}

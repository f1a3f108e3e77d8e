package claim

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/placement"
)

func TestTheIndexFollowsTheStoreAndTakesBackWhatADraftLeftOut(t *testing.T) {
	records, err := store.Open(t.Context(), memkv.New(), store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)})
	if err != nil {
		t.Fatal(err)
	}
	defer records.Close()
	put := func(name string, phase api.HostPhase) *api.Host {
		host := &api.Host{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: api.HostStatus{Phase: phase}}
		if err := records.Update(t.Context(), func(tx *store.Tx) error { return record.Hosts.Put(tx, host) }); err != nil {
			t.Fatal(err)
		}
		return host
	}
	want := func(list *placement.Free, want string) {
		t.Helper()
		var names []string
		for _, host := range list.Hosts() {
			names = append(names, host.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("the free hosts are %q, want %q", got, want)
		}
	}
	var free freeHosts
	h2 := put("h2", api.HostAvailable)
	put("h3", api.HostAvailable)
	put("h1", api.HostPending)
	list := free.in(records.Snapshot())
	want(list, "h2 h3")
	free.leaveOut(h2)
	want(list, "h3")

	put("h1", api.HostAvailable)
	put("h3", api.HostQuarantined)
	want(free.in(records.Snapshot()), "h1 h2")
}

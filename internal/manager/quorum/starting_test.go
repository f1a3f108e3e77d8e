package quorum_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/quorum"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/record/recordtest"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

func TestWhichMembersAreCountedOn(t *testing.T) {
	type h1 struct {
		host   *api.Host
		member *record.Claim
		etcd   *protocol.EtcdMember
		power  *record.Power
	}
	do := func(h h1, events ...lifecycle.Event) {
		for _, event := range events {
			if err := h.member.Do(event, time.Now()); err != nil {
				t.Fatal(err)
			}
		}
	}
	for words, change := range map[string]func(h1){
		"":                       func(h h1) { h.power.CutAgent = "earlier" },
		"h1 is still starting":   func(h h1) { h.power.CutAgent, h.host.Status.Progress.Done = "earlier", false },
		"still starting":         func(h h1) { h.power.CutAgent, h.power.CutAt = "earlier", time.Now().Add(time.Hour) },
		"h1 is not healthy":      func(h h1) { h.etcd.Healthy = false },
		"h1 is ordered off":      func(h h1) { h.power.Orders = []record.PowerOrder{{Action: api.PowerActionOff}} },
		"h1 is restarting":       func(h h1) { do(h, lifecycle.Reboot) },
		"1 of its 2 etcd member": func(h h1) { do(h, lifecycle.MemberGone, lifecycle.AddMember, lifecycle.Learn) },
	} {
		records, err := store.Open(t.Context(), memkv.New(), store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(records.Close)
		named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }
		allocation, etcd := &record.Allocation{ObjectMeta: named("uid"), Cluster: "default/shop"}, &protocol.EtcdReport{}
		var hosts []*api.Host
		for _, name := range []string{"h1", "h2", "h3"} {
			allocation.Claims = append(allocation.Claims, record.Claim{Host: name, Group: api.ControlPlaneGroup})
			etcd.Members = append(etcd.Members, protocol.EtcdMember{Host: name, Healthy: true})
			hosts = append(hosts, &api.Host{ObjectMeta: named(name), Status: api.HostStatus{
				Progress: &api.HostProgress{Done: true}, Conditions: []metav1.Condition{{Type: api.HostConnected, Status: metav1.ConditionTrue}},
			}})
		}
		power := &record.Power{ObjectMeta: named("h1")}
		change(h1{hosts[0], &allocation.Claims[0], &etcd.Members[0], power})
		err = records.Update(t.Context(), func(tx *store.Tx) error {
			return errors.Join(
				record.Hosts.Put(tx, hosts[0]), record.Hosts.Put(tx, hosts[1]), record.Hosts.Put(tx, hosts[2]), record.Powers.Put(tx, power),
				recordtest.PutAllocation(tx, allocation),
				record.Observations.Put(tx, &record.Observation{ObjectMeta: named("uid"), Report: protocol.ClusterReport{Etcd: etcd}}),
			)
		})
		err = errors.Join(err, records.Update(t.Context(), func(tx *store.Tx) error {
			return record.Links.Put(tx, &record.Link{ObjectMeta: named("h1"), Instance: "present"})
		}))
		if err != nil {
			t.Fatal(err)
		}
		if err := quorum.Check(records.Snapshot(), api.OutageOff, "h2"); (err == nil) != (words == "") || err != nil && !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}

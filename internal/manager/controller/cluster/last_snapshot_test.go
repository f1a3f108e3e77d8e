package cluster

import (
	"cmp"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/record/recordtest"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

func TestHowLongADeletionWaitsForItsLastSnapshot(t *testing.T) {
	now := time.Now().Truncate(time.Second)
	for name, c := range map[string]struct {
		// Each duration is how long ago something happened. A zero silent, or last, means never.
		progress, managerStart, silent, last time.Duration
		problem                              string
		waits                                bool
		says                                 string
	}{
		"it is still arriving, an hour after the deletion": {progress: 5 * time.Second, waits: true},
		"nothing has arrived for long":                     {progress: 11 * time.Minute, says: "nothing of it arrived"},
		"the managers were down meanwhile":                 {progress: time.Hour, managerStart: time.Second, problem: "no manager", waits: true},
		"it has only just failed":                          {progress: 10 * time.Second, problem: "the disk is full", waits: true},
		"it keeps failing":                                 {progress: time.Minute, problem: "the disk is full", says: "the disk is full"},
		"the agent is restarting":                          {progress: time.Minute, silent: 2 * time.Second, waits: true},
		"the agent is gone":                                {progress: time.Second, silent: time.Minute, says: "no agent"},
		"it has arrived":                                   {last: time.Second},
		"the deletion was held up after it":                {last: time.Hour, waits: true},
	} {
		t.Run(name, func(t *testing.T) {
			ago := func(d time.Duration) metav1.Time { return metav1.NewTime(now.Add(-d)) }
			named := metav1.ObjectMeta{Name: "uid"}
			cluster := &api.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "shop", UID: "uid", DeletionTimestamp: new(ago(time.Hour))}}
			allocation := &record.Allocation{ObjectMeta: named, Cluster: "default/shop", Claims: []record.Claim{
				{Host: "h1", Group: api.ControlPlaneGroup, Addresses: []netip.Prefix{netip.MustParsePrefix("192.0.2.1/24")}},
			}}
			next := &record.Draft{Allocation: allocation}
			if allocation.Steward = "h1"; c.last == 0 {
				next.OrderSnapshot(api.SnapshotLast, now.Add(-c.progress))
			}
			connected := metav1.Condition{Type: api.HostConnected, Status: metav1.ConditionTrue}
			if c.silent > 0 {
				connected.Status, connected.LastTransitionTime = metav1.ConditionFalse, ago(c.silent)
			}
			records, err := store.Open(t.Context(), memkv.New(), store.Options{Kinds: record.Kinds(), Key: make([]byte, 32)})
			if err != nil {
				t.Fatal(err)
			}
			defer records.Close()
			var waiting verdict
			if err := records.Update(t.Context(), func(tx *store.Tx) (err error) {
				if c.last > 0 {
					_ = record.Snapshots.Put(tx, &api.Snapshot{
						ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "shop-1", CreationTimestamp: ago(c.last)},
						Status:     api.SnapshotStatus{Cluster: "shop", ClusterUID: "uid", Cause: api.SnapshotLast},
					})
				}
				stored := errors.Join(record.Clusters.Put(tx, cluster), recordtest.PutAllocation(tx, allocation),
					record.Members.Put(tx, &api.Member{ObjectMeta: metav1.ObjectMeta{Name: "m1", CreationTimestamp: ago(cmp.Or(c.managerStart, 24*time.Hour))}}),
					record.Hosts.Put(tx, &api.Host{ObjectMeta: metav1.ObjectMeta{Name: "h1"}, Status: api.HostStatus{Conditions: []metav1.Condition{connected}}}),
					record.Observations.Put(tx, &record.Observation{ObjectMeta: named, Steward: "h1", Report: protocol.ClusterReport{
						Serving: true, Etcd: &protocol.EtcdReport{SnapshotProblem: c.problem},
					}}))
				waiting, _, err = awaitLastSnapshot(tx, cluster, next, now)
				return errors.Join(stored, err)
			}); err != nil {
				t.Fatal(err)
			}
			var told string
			for event := range record.Events.All(records.Snapshot()) {
				told += event.Message
			}
			if (waiting.reason != "") != c.waits || !strings.Contains(told, c.says) || (told == "") != (c.says == "") {
				t.Errorf("it waits with %+v, and tells %q", waiting, told)
			}
		})
	}
}

package trust

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/record/recordtest"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// inRestoredSite runs a test in one transaction, on a cluster with a control-plane host and a worker.
func inRestoredSite(t *testing.T, test func(tx *store.Tx, s func() subject, must func(error))) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Error(err)
		}
	}
	records, err := store.Open(t.Context(), memkv.New(), store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)})
	if err != nil {
		t.Fatal(err)
	}
	defer records.Close()
	must(records.Update(t.Context(), func(tx *store.Tx) error {
		uid, cluster := metav1.ObjectMeta{Name: "uid"}, &api.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "shop", UID: "uid"}}
		must(record.Clusters.Put(tx, cluster))
		must(record.Authorities.Put(tx, &record.ClusterAuthorities{ObjectMeta: uid}))
		must(record.Restores.Put(tx, &record.Restore{ObjectMeta: metav1.ObjectMeta{Name: record.SiteName, CreationTimestamp: metav1.Now()}}))
		must(recordtest.PutAllocation(tx, &record.Allocation{ObjectMeta: uid, Cluster: "default/shop", Claims: []record.Claim{
			{Host: "plane", UID: "p", Group: api.ControlPlaneGroup}, {Host: "worker", UID: "w", Group: "general"},
		}}))
		test(tx, func() subject {
			s, _ := subjectOf(tx, cluster)
			return s
		}, must)
		return nil
	}))
}

func TestWhatIsTakenBackAndHowLongItIsKept(t *testing.T) {
	inRestoredSite(t, func(tx *store.Tx, s func() subject, must func(error)) {
		expect := func(when, want string) {
			t.Helper()
			if a := s().authorities; fmt.Sprint(a.Revoked, a.Cutoffs) != want {
				t.Errorf("%s the store denies %v, want %s", when, a.Denials(), want)
			}
		}
		said := &protocol.Denials{
			Revoked: []string{"aaaaaaaaaa", "bbbbbbbbbb", `"] || true`, "aaaaaaaaaa"},
			Cutoffs: protocol.Cutoffs{"ann": 5, "system:admin": 5, protocol.EveryUser: time.Now().Add(time.Hour).UnixMilli()},
		}
		report := func(host, claim string) {
			must(TakeBack(tx, s().allocation, s().allocation.ClaimOn(host), &protocol.Holding{Claim: claim, Unlisted: said}))
		}
		report("worker", "w")
		report("plane", "earlier")
		expect("on the word of a worker, or about another claim,", "[] map[]")
		report("plane", "p")
		count := s().authorities.Revocations
		if report("plane", "p"); s().authorities.Revocations != count {
			t.Error("the same report changes the store again")
		}
		must(record.Kubeconfigs.Put(tx, &record.Kubeconfig{ObjectMeta: metav1.ObjectMeta{Namespace: "uid", Name: "bbbbbbbbbb"}}))
		must(SweepLost(tx, s().cluster, time.Now().Add(pki.Year)))
		expect("while a lost kubeconfig may be unexpired", "[aaaaaaaaaa bbbbbbbbbb] map[ann:5]")
		must(SweepLost(tx, s().cluster, time.Now().Add(pki.Year+2*KeptAfterExpiry)))
		expect("afterwards", "[bbbbbbbbbb] map[]")
	})
}

func TestWhatTheOldKeysAreKeptFor(t *testing.T) {
	inRestoredSite(t, func(tx *store.Tx, subjectNow func() subject, must func(error)) {
		s, now := subjectNow(), time.Now()
		s.allocation = s.allocation.Edit()
		s.authorities.Rotation = record.Rotation{Step: record.Rewriting, Stage: 5, Keys: true, Restarted: now}
		for _, c := range s.allocation.Claims {
			must(record.Hosts.Put(tx, &api.Host{ObjectMeta: metav1.ObjectMeta{Name: c.Host}, Status: api.HostStatus{
				Claim: &api.HostClaim{UID: c.UID}, Certificates: &api.HostCertificates{Stage: 5},
				Conditions: []metav1.Condition{{Type: api.HostConnected, Status: metav1.ConditionTrue}},
			}}))
		}
		expect := func(later time.Duration, words string) {
			t.Helper()
			if why := s.oldKeysNeeded(tx, now.Add(later)); !strings.Contains(why, words) || words == "" && why != "" {
				t.Errorf("after %s the rotation says %q, want %q", later, why, words)
			}
		}
		expect(time.Hour, "to rewrite the Secrets")
		must(record.Observations.Put(tx, &record.Observation{ObjectMeta: metav1.ObjectMeta{Name: "uid"}, Report: protocol.ClusterReport{
			Etcd: &protocol.EtcdReport{Rewritten: plan.RewriteOrder(s.authorities, s.allocation), HasPods: true},
		}}))
		expect(time.Minute, "to read their new tokens")
		expect(tokenGrace, "")
		s.allocation.ClaimOn("worker").Runs.Node.Restarts--
		expect(tokenGrace, "worker to leave")
		expect(tokenRenewal, "")
		_, err := record.RequestSnapshot(tx, s.allocation)
		must(err)
		s.allocation = record.Allocations.Get(tx, "uid").Edit()
		expect(tokenRenewal, "may need the old key")
		// What was rewritten before etcd was restored counts for nothing.
		s.allocation.Step++
		expect(tokenRenewal, "to rewrite the Secrets")
	})
}

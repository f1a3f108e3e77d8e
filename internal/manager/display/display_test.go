package display

import (
	"fmt"
	"reflect"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/membership/peer"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

func newBoard(t *testing.T) *Board {
	records, err := store.Open(t.Context(), memkv.New(), store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize), FirstFormat: store.Format})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(records.Close)
	return New(t.Context(), records, peer.New(records, "m1", nil))
}

func reportAt(step string) *protocol.Report {
	return &protocol.Report{Claim: "claim", Progress: &api.HostProgress{Step: step, Plan: "plan"}}
}

func TestAStepIsShownOnlyWhereItBelongs(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Board, *api.HostStatus)
		want   string
	}{
		"its claim and plan": {func(*Board, *api.HostStatus) {}, "fetching"},
		"another claim":      {func(_ *Board, s *api.HostStatus) { s.Claim.UID = "later" }, Working},
		"no claim":           {func(_ *Board, s *api.HostStatus) { s.Claim = nil }, Working},
		"another plan":       {func(_ *Board, s *api.HostStatus) { s.Progress.Plan = "earlier" }, Working},
		"a silent host":      {func(_ *Board, s *api.HostStatus) { s.Conditions[0].Status = metav1.ConditionFalse }, Working},
		"an ended stream":    {func(b *Board, _ *api.HostStatus) { b.Drop("h1") }, Working},
		"a stored problem":   {func(_ *Board, s *api.HostStatus) { s.Progress.Problem = "it fails" }, Working},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBoard(t)
			host := &api.Host{ObjectMeta: metav1.ObjectMeta{Name: "h1"}, Status: api.HostStatus{
				Claim: &api.HostClaim{UID: "claim"}, Progress: b.Take("h1", reportAt("fetching")).Progress,
				Conditions: []metav1.Condition{{Type: api.HostConnected, Status: metav1.ConditionTrue}},
			}}
			c.change(b, &host.Status)
			if got := b.Show(host).(*api.Host).Status.Progress.Step; got != c.want || host.Status.Progress.Step != Working {
				t.Errorf("shown %q, want %q; the record has %q", got, c.want, host.Status.Progress.Step)
			}
		})
	}
}

func TestEndlessStepsTakeBoundedMemoryAndChangeNoReport(t *testing.T) {
	b := newBoard(t)
	first := b.Take("h1", reportAt("first"))
	_, _, position, _ := b.Since(0)
	for n := range 3 * mostChanges {
		if stored := b.Take("h1", reportAt(fmt.Sprint(n))); !reflect.DeepEqual(stored, first) {
			t.Fatalf("step %d is stored as %+v", n, stored.Progress)
		}
	}
	if len(b.changes) > mostChanges {
		t.Errorf("the Board keeps %d changes", len(b.changes))
	}
	if told, _, _ := b.newsSince(position); !told.Whole || told.Steps["h1"].Name != fmt.Sprint(3*mostChanges-1) {
		t.Errorf("a manager that fell behind is told %+v", told)
	}
}

package power

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/record/recordtest"
	"github.com/muster/muster/internal/manager/store"
)

func TestATenantsOrderDoesNotReachTheNextHolder(t *testing.T) {
	s := newSite(t)
	if err := s.machine.PowerOn(); err != nil {
		t.Fatal(err)
	}
	s.update(func(tx *store.Tx) error {
		return addOrder(tx, "h1", "late", "ended", api.PowerRequest{Action: api.PowerActionCycle})
	})
	s.update(func(tx *store.Tx) error {
		return recordtest.PutAllocation(tx, &record.Allocation{
			ObjectMeta: metav1.ObjectMeta{Name: "next"}, Cluster: "bank/next", Claims: []record.Claim{{Host: "h1", UID: "next"}},
		})
	})
	defer s.run()()
	order, err := awaitOrder(t.Context(), s.records, "h1", "late")
	if err != nil || !strings.Contains(order.Failure, "no longer holds the host") {
		t.Fatalf("the order ended as %+v, %v", order, err)
	}
}

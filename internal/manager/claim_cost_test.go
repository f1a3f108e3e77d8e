package manager_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
)

// BenchmarkWritesOfANewCluster counts the records that are written for a cluster of 3+7, from its creation until it is rolled out.
func BenchmarkWritesOfANewCluster(b *testing.B) {
	s := managertest.NewSite(b)
	s.AddHosts(10 * b.N)
	from := s.Records().Revision()
	for i := range b.N {
		s.CreateCluster(fmt.Sprint("c", i), 3, 7)
		s.AwaitReason(fmt.Sprint("c", i), api.ReasonReady)
	}
	b.ReportMetric(float64(s.Records().Revision()-from)/float64(b.N), "writes/op")
}

func TestClustersThatAreServedTogetherGetHostsInTheOrderOfTheLine(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(7)
	// The freeze lets the line fill up.
	s.SetFrozen(true)
	for i, workers := range []int32{1, 1, 3, 1, 1, 0} {
		s.CreateCluster(fmt.Sprint("c", i), 1, workers)
	}
	s.SetFrozen(false)
	var served []string
	for i, reason := range []string{api.ReasonReady, api.ReasonReady, api.ReasonUnschedulable, api.ReasonReady, api.ReasonUnschedulable, api.ReasonReady} {
		if cluster, _ := s.AwaitReason(fmt.Sprint("c", i), reason); record.AllocationFor(s.Records(), cluster) != nil {
			served = append(served, cluster.Name)
		}
	}
	if !slices.Equal(served, []string{"c0", "c1", "c3", "c5"}) {
		t.Errorf("these have hosts: %v", served)
	}
	s.CheckStore(7)
}

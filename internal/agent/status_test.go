package agent

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

func TestABurstOfStepsIsOneReportAndNewsIsPrompt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStatus(&state{Node: &protocol.Node{Claim: "a", Digest: "1"}})
		time.Sleep(2 * gatherSteps)
		toldAfter := func(reports ...api.HostProgress) time.Duration {
			_, changed := s.current()
			began := time.Now()
			for _, progress := range reports {
				s.Progress(progress)
			}
			<-changed
			if now, _ := s.current(); *now.Progress != reports[len(reports)-1] {
				t.Errorf("the report has %+v", now.Progress)
			}
			return time.Since(began)
		}
		etcd, kubelet := api.HostProgress{Plan: "1", Step: "starting etcd"}, api.HostProgress{Plan: "1", Step: "starting kubelet"}
		for _, c := range []struct {
			what        string
			took, wants time.Duration
		}{
			{"steps", toldAfter(etcd, kubelet), gatherSteps},
			{"being done", toldAfter(etcd, api.HostProgress{Plan: "1", Done: true}), gatherNews},
			{"being done no more", toldAfter(kubelet), gatherNews},
			{"a problem", toldAfter(api.HostProgress{Plan: "1", Problem: "it exits"}), gatherNews},
		} {
			if c.took != c.wants {
				t.Errorf("%s: told after %v of the test's clock, not %v", c.what, c.took, c.wants)
			}
		}
	})
}

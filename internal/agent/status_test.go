package agent

import (
	"context"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos/simulated"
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

// interruptible is a host whose checks cannot be run once their context has ended.
type interruptible struct{ *simulated.Host }

func (interruptible) Checks(ctx context.Context, _ bool) []api.HostCheck {
	if ctx.Err() != nil {
		return []api.HostCheck{{Name: "netfilter", Severity: api.CheckUnknown}}
	}
	return nil
}

func TestAnInspectionThatIsCutOffFailsNoHost(t *testing.T) {
	host := simulated.NewWorld().Host("h1", []netip.Prefix{netip.MustParsePrefix("192.0.2.1/24")})
	a := &agent{Config: Config{OS: interruptible{host}}, status: newStatus(&state{})}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	a.inspect(ctx)
	if report, _ := a.status.current(); len(report.Failed) > 0 || len(report.Addresses) == 0 {
		t.Errorf("it reports the failures %v and the addresses %v", report.Failed, report.Addresses)
	}
}

func TestAHostReportsTheOrderThatInstalledIt(t *testing.T) {
	host := simulated.NewWorld().Host("h1", []netip.Prefix{netip.MustParsePrefix("192.0.2.1/24")})
	host.SetInstallOrder("order-1")
	a := &agent{Config: Config{OS: host}, status: newStatus(&state{})}
	a.inspect(t.Context())
	if report, _ := a.status.current(); report.Installed != "order-1" {
		t.Errorf("it reports the order %q", report.Installed)
	}
}

package agent

import (
	"cmp"
	"context"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

const (
	inspectEvery = 30 * time.Second
	// Changes are gathered into one report: for gatherSteps while the host works towards its plan, and otherwise for gatherNews.
	gatherSteps, gatherNews = time.Second, 10 * time.Millisecond
)

// status is the report as it stands. It implements node.Reporter.
type status struct {
	mu      sync.Mutex
	report  protocol.Report
	changed chan struct{}
	// due is when flush will close changed. It is zero while there is nothing to tell.
	due   time.Time
	flush *time.Timer
	// progress is what the runner says. obstacle is a failure of the agent's own, which is reported in its place.
	progress, obstacle *api.HostProgress
	isSteward, speaks  bool
	// address is the one that the plan asks for.
	address netip.Addr
	// inspecting keeps a slow inspection from overwriting the findings of a later one.
	inspecting sync.Mutex
}

func newStatus(saved *state) *status {
	s := &status{changed: make(chan struct{})}
	s.hold(saved)
	return s
}

// current returns the report and a channel that is closed soon after it changes.
func (s *status) current() (protocol.Report, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.report, s.changed
}

// edit must replace the report's slices and pointers, never write through them.
func (s *status) edit(change func(*protocol.Report)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.report
	change(&s.report)
	s.report.Progress = cmp.Or(s.obstacle, s.progress)
	if reflect.DeepEqual(&before, &s.report) {
		return
	}
	delay := gatherNews
	if isMidway(&s.report) && before.Cluster == s.report.Cluster && (isMidway(&before) || before.Holding != s.report.Holding) {
		delay = gatherSteps
	}
	due := time.Now().Add(delay)
	switch {
	case s.flush == nil:
		s.due, s.flush = due, time.AfterFunc(delay, s.tell)
	case s.due.IsZero() || due.Before(s.due):
		s.due = due
		s.flush.Reset(delay)
	}
}

// isMidway reports whether a host is working towards its plan, with nothing wrong.
func isMidway(r *protocol.Report) bool {
	p := r.Progress
	return r.Holding != nil && (p == nil || p.Problem == "" && p.Step != protocol.StepWiping && (!p.Done || p.Plan != r.Holding.Plan))
}

func (s *status) tell() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.changed)
	s.changed, s.due = make(chan struct{}), time.Time{}
}

// hold reports what the state says that the host holds.
func (s *status) hold(saved *state) {
	s.edit(func(r *protocol.Report) {
		s.address, r.Claim, r.Wiped, r.WipedFrom = saved.Address, "", saved.Wiped, saved.WipedFrom
		r.Holding = saved.Node.Holding()
		if saved.Node == nil {
			s.progress, r.Certificates, r.Directories, r.EtcdDisk = nil, nil, nil, nil
		} else {
			r.Claim, r.Cached = saved.Node.Claim, ""
		}
		if s.speaks = saved.Node != nil && len(saved.Node.Announce.Routers) > 0; !s.speaks {
			r.BGP = nil
		}
		if s.isSteward = saved.Node != nil && saved.Node.Steward != nil; !s.isSteward {
			r.Cluster = nil
		}
	})
}

func (s *status) Progress(progress api.HostProgress) {
	s.edit(func(*protocol.Report) { s.progress = &progress })
}

func (s *status) obstruct(obstacle *api.HostProgress) {
	s.edit(func(*protocol.Report) { s.obstacle = obstacle })
}

func (s *status) Certificates(standing api.HostCertificates) {
	s.edit(func(r *protocol.Report) { r.Certificates = &standing })
}

func (s *status) Cluster(cluster protocol.ClusterReport) {
	s.edit(func(r *protocol.Report) {
		if s.isSteward {
			r.Cluster = &cluster
		}
	})
}

func (s *status) BGP(sessions []api.BGPSession) {
	s.edit(func(r *protocol.Report) {
		if s.speaks {
			r.BGP = sessions
		}
	})
}

func (s *status) Directories(count int32) {
	s.edit(func(r *protocol.Report) { r.Directories = &count })
}

func (s *status) EtcdDisk(short *protocol.EtcdDisk) {
	s.edit(func(r *protocol.Report) { r.EtcdDisk = short })
}

func (a *agent) keepInspecting(ctx context.Context) {
	_ = wait.PollUntilContextCancel(ctx, inspectEvery, false, func(ctx context.Context) (bool, error) {
		a.inspect(ctx)
		return false, nil
	})
}

// inspect reads the host's facts, addresses and checks into the report, and returns the checks.
func (a *agent) inspect(ctx context.Context) []api.HostCheck {
	a.status.inspecting.Lock()
	defer a.status.inspecting.Unlock()
	a.status.mu.Lock()
	want, claim := a.status.address, a.status.report.Claim
	a.status.mu.Unlock()

	checks := a.OS.Checks(ctx, claim != "")
	addresses, err := a.OS.Addresses(want)
	if err != nil {
		fix := "correct the Host's spec.address, or the agent's --node-cidr"
		if a.OS.InstallOrder() != "" {
			fix = "reserve the Host's spec.address at the DHCP server, or set spec.network.prefixLength to make it static and install the host again"
		}
		if held, _ := a.status.current(); held.Holding != nil {
			fix = "give the host that address back, or run `muster host rejoin " + held.Holding.Self.Name + "`"
		}
		checks = append(checks, api.HostCheck{Name: "address", Severity: api.CheckFailed, Found: err.Error(), Fix: fix})
	}
	facts, installed := a.OS.Facts(), a.OS.InstallOrder()
	var network *protocol.HostNetwork
	if claim == "" {
		network = new(a.OS.Network(ctx))
	}
	a.status.edit(func(r *protocol.Report) {
		r.Facts, r.Addresses, r.Installed = facts, addresses, installed
		// Checks that were cut off, as by the next plan, have found nothing.
		if r.Claim == claim && ctx.Err() == nil {
			r.Network = cmp.Or(network, r.Network)
			// A check that could not be run keeps a free host out. Of a node, which may just be busy, it says nothing.
			r.Failed = slices.DeleteFunc(slices.Clone(checks), func(c api.HostCheck) bool {
				return !c.Severity.Blocks() || claim != "" && c.Severity == api.CheckUnknown
			})
		}
	})
	return checks
}

package agent

import (
	"cmp"
	"context"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

const inspectEvery = 30 * time.Second

// status is the report as it stands. It implements hostos.Reporter.
type status struct {
	mu      sync.Mutex
	report  protocol.Report
	changed chan struct{}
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

// current returns the report and a channel that is closed when it changes.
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
	if !reflect.DeepEqual(before, s.report) {
		close(s.changed)
		s.changed = make(chan struct{})
	}
}

// hold reports what the state says that the host holds.
func (s *status) hold(saved *state) {
	s.edit(func(r *protocol.Report) {
		s.address, r.Claim, r.Wiped, r.WipedFrom = saved.Address, "", saved.Wiped, saved.WipedFrom
		r.Holding = saved.Node.Holding()
		if saved.Node == nil {
			r.Progress, r.Certificates, r.Directories = nil, nil, nil
		} else {
			r.Claim, r.Cached = saved.Node.Claim, ""
		}
		if saved.Node == nil || saved.Node.Steward == nil {
			r.Cluster = nil
		}
	})
}

func (s *status) Progress(progress api.HostProgress) {
	s.edit(func(r *protocol.Report) { r.Progress = &progress })
}

func (s *status) Certificates(standing api.HostCertificates) {
	s.edit(func(r *protocol.Report) { r.Certificates = &standing })
}

func (s *status) Cluster(cluster protocol.ClusterReport) {
	s.edit(func(r *protocol.Report) { r.Cluster = &cluster })
}

func (s *status) Directories(count int32) {
	s.edit(func(r *protocol.Report) { r.Directories = &count })
}

func (a *agent) keepInspecting(ctx context.Context) {
	ticker := time.NewTicker(inspectEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			a.inspect(ctx)
		}
	}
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
		checks = append(checks, api.HostCheck{
			Name: "address", Severity: api.CheckFailed, Found: err.Error(), Fix: "correct the Host's spec.address, or the agent's --node-cidr",
		})
	}
	facts := a.OS.Facts()
	var network *protocol.HostNetwork
	if claim == "" {
		network = new(a.OS.Network(ctx))
	}
	a.status.edit(func(r *protocol.Report) {
		r.Facts, r.Addresses = facts, addresses
		if r.Claim == claim {
			r.Network = cmp.Or(network, r.Network)
			r.Failed = slices.DeleteFunc(slices.Clone(checks), func(c api.HostCheck) bool { return c.Severity != api.CheckFailed })
		}
	})
	return checks
}

package agent

import (
	"context"
	"sync"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

// work follows one plan at a time, starting with the one on disk.
func (a *agent) work(ctx context.Context, saved *state) {
	plan := protocol.Plan{Address: saved.Address, Node: saved.Node}
	defer a.manager.wantSnapshots(nil)
	for ctx.Err() == nil {
		step, cancel := context.WithCancel(ctx)
		done := make(chan struct{})
		go func(plan protocol.Plan) {
			defer close(done)
			a.follow(step, saved, plan)
		}(plan)
		for same := true; same && ctx.Err() == nil; {
			select {
			case next := <-a.plans:
				same, plan = next.Summary() == plan.Summary(), next
			case <-ctx.Done():
			}
		}
		cancel()
		<-done
	}
}

// follow carries out a plan as far as it is about the claim that the host holds. Only a Wipe that names that claim
// erases it; whatever else the plan says or leaves out, the host keeps running what it has.
func (a *agent) follow(ctx context.Context, saved *state, plan protocol.Plan) {
	if saved.Node != nil && (saved.Wiping || (plan.Wipe != nil && plan.Wipe.Claim == saved.Node.Claim)) {
		if plan.Wipe != nil && plan.Wipe.Claim == saved.Node.Claim {
			ordered := *saved.Node
			ordered.WipePaths, ordered.EraseVolumes = plan.Wipe.Paths, plan.Wipe.EraseVolumes
			saved.Node = &ordered
		}
		a.manager.wantSnapshots(nil)
		a.Log.Info("wiping", "cluster", saved.Node.Cluster)
		a.status.Progress(api.HostProgress{Step: protocol.StepWiping})
		if !a.insist(ctx, protocol.StepWiping, func() error { return saved.wipe(ctx, a.OS) }) {
			return
		}
	}
	address := saved.Address
	if saved.accept(plan) != nil && !a.keepRunningUntilSaved(ctx, saved, plan) {
		return
	}
	a.status.hold(saved)
	a.manager.wantSnapshots(saved.Node)
	if saved.Node == nil || address != saved.Address {
		a.inspect(ctx)
	}

	switch {
	case saved.Node != nil:
		a.Log.Info("following a plan", "cluster", saved.Node.Cluster, "plan", saved.Node.Digest)
		a.OS.Run(ctx, saved.Node, a.manager, a.status)
	case plan.Cache != nil:
		a.fetchAhead(ctx, *plan.Cache)
	}
}

// keepRunningUntilSaved follows the old plan for as long as the new one cannot be saved, as on a full disk.
func (a *agent) keepRunningUntilSaved(ctx context.Context, saved *state, plan protocol.Plan) bool {
	var running sync.WaitGroup
	defer running.Wait()
	meanwhile, stop := context.WithCancel(ctx)
	defer stop()
	if old := saved.Node; old != nil {
		running.Go(func() { a.OS.Run(meanwhile, old, a.manager, withoutProgress{a.status}) })
	}
	return a.insist(ctx, "saving its plan", func() error { return saved.accept(plan) })
}

// withoutProgress leaves the failure to save standing in the report.
type withoutProgress struct{ *status }

func (withoutProgress) Progress(api.HostProgress) {}

func (s *state) accept(plan protocol.Plan) error {
	next := *s
	switch {
	case plan.Wipe != nil:
		// Either the claim is erased by now, or it never reached this host.
		next.Wiped = plan.Wipe.Claim
	case plan.Node == nil || plan.Node.Claim == s.Wiped:
	case s.Node != nil && plan.Node.Trust.Stage < s.Node.Trust.Stage:
		// The store was restored from before a rotation. Going back to its authority would cut every program off.
	case s.Node == nil:
		next.Node = plan.Node
	case s.Node.Claim == plan.Node.Claim && s.Node.Version() != plan.Node.Version():
		next.Node = new(*plan.Node)
		next.Node.Trust = plan.Node.Trust.Inherit(s.Node.Trust)
	}
	if next.Node == nil || next.Node != s.Node || next.Node == plan.Node {
		next.Address = plan.Address
	}
	if next == *s {
		return nil
	}
	return s.update(func(s *state) { *s = next })
}

// insist repeats a step until it works or ctx ends, and reports each failure.
func (a *agent) insist(ctx context.Context, step string, attempt func() error) bool {
	for retry := newBackoff(); ; {
		err := attempt()
		if err == nil || ctx.Err() != nil {
			return err == nil
		}
		a.Log.Warn("a step failed and will be tried again", "step", step, "error", err)
		a.status.Progress(api.HostProgress{Step: step, Problem: err.Error()})
		if !retry.wait(ctx) {
			return false
		}
	}
}

// fetchAhead is only a head start: a claim fetches whatever is missing, and reports its own failures.
func (a *agent) fetchAhead(ctx context.Context, release protocol.Release) {
	for retry := newBackoff(); ; {
		err := a.OS.Cache(ctx, release, a.manager)
		if err == nil {
			a.status.edit(func(r *protocol.Report) { r.Cached = release.Version })
			return
		}
		if ctx.Err() == nil {
			a.Log.Warn("cannot fetch the newest Release ahead", "release", release.Version, "error", err)
		}
		retry.ceiling *= 4
		if !retry.wait(ctx) {
			return
		}
	}
}

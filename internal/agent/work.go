package agent

import (
	"context"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/node"
	"github.com/muster/muster/internal/agent/supervisor"
	"github.com/muster/muster/internal/protocol"
)

// work takes up one plan after another, starting with the one on disk.
func (a *agent) work(ctx context.Context, saved *state) {
	plan := protocol.Plan{Address: saved.Address, Node: saved.Node}
	defer a.stopRunner()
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
				// The stream sees to an upgrade of the agent.
				next.Upgrade = nil
				same, plan = next.Summary() == plan.Summary(), next
			case <-ctx.Done():
			}
		}
		cancel()
		<-done
	}
}

// follow takes up a plan as far as it is about the claim that the host holds. Only a Wipe that names that claim
// erases it; whatever else the plan says or leaves out, the host keeps running what it has.
func (a *agent) follow(ctx context.Context, saved *state, plan protocol.Plan) {
	ordered := saved.Node != nil && plan.Wipe != nil && plan.Wipe.Claim == saved.Node.Claim
	if ordered {
		saved.Node = new(*saved.Node)
		saved.Node.WipePaths, saved.Node.EraseVolumes = plan.Wipe.Paths, plan.Wipe.EraseVolumes
	}
	if ordered || saved.Node != nil && saved.Wiping {
		a.stopRunner()
		a.Log.Info("wiping", "cluster", saved.Node.Cluster)
		a.status.Progress(api.HostProgress{Step: protocol.StepWiping})
		if !a.insist(ctx, protocol.StepWiping, func() error { return saved.wipe(ctx, a.OS) }) {
			return
		}
	}
	// For as long as the plan cannot be saved, as on a full disk, the runner goes on with the last.
	address := saved.Address
	if !a.insist(ctx, "saving its plan", func() error { return saved.accept(plan) }) {
		return
	}
	if a.runner != nil && address != saved.Address {
		a.inspectAt(ctx, saved.Address)
	}
	a.status.hold(saved)
	a.manager.wantSnapshot(saved.Node)
	if saved.Node == nil || address != saved.Address {
		a.inspect(ctx)
	}

	switch {
	case saved.Node != nil:
		if a.runner == nil {
			a.runner = node.New(a.OS, a.manager, a.status, a.Log)
		}
		a.Log.Info("following a plan", "cluster", saved.Node.Cluster, "plan", saved.Node.Digest)
		a.runner.Follow(saved.Node)
	case plan.Cache != nil:
		a.fetchAhead(ctx, *plan.Cache)
	}
}

func (a *agent) stopRunner() {
	if a.runner != nil {
		a.runner.Stop()
		a.runner = nil
	}
	a.manager.wantSnapshot(nil)
}

func (s *state) accept(plan protocol.Plan) error {
	next := *s
	switch {
	case plan.Wipe != nil:
		// Either the claim is erased by now, or it never reached this host.
		next.Wiped = plan.Wipe.Claim
	case plan.Node == nil || plan.Node.Claim == s.Wiped:
	case s.Node != nil && plan.Node.Trust.Stage < s.Node.Trust.Stage:
		// The store was restored from before a rotation. Going back to its CA would cut every program off.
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

// retries spaces out the attempts at a step.
func retries(first, longest time.Duration) wait.DelayFunc {
	return wait.Backoff{Duration: first, Factor: 2, Jitter: 1, Steps: math.MaxInt, Cap: longest}.DelayFunc()
}

// insist repeats a step until it works or ctx ends. The host reports its failure in the place of any other progress.
func (a *agent) insist(ctx context.Context, step string, attempt func() error) bool {
	return retries(100*time.Millisecond, 2*time.Second).Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := supervisor.Contain(a.Log, step, attempt)
		if err == nil {
			a.status.obstruct(nil)
		} else if ctx.Err() == nil {
			a.Log.Warn("a step failed and will be tried again", "step", step, "error", err)
			a.status.obstruct(&api.HostProgress{Step: step, Problem: err.Error()})
		}
		return err == nil, nil
	}) == nil
}

// fetchAhead is only a head start: a claim fetches whatever is missing, and reports its own failures.
func (a *agent) fetchAhead(ctx context.Context, release protocol.Release) {
	_ = retries(time.Second, 10*time.Second).Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := supervisor.Contain(a.Log, "fetching ahead", func() error { return node.Cache(ctx, a.OS, a.manager, release) })
		if err == nil {
			a.status.edit(func(r *protocol.Report) { r.Cached = release.Version })
		} else if ctx.Err() == nil {
			a.Log.Warn("cannot fetch the newest Release ahead", "release", release.Version, "error", err)
		}
		return err == nil, nil
	})
}

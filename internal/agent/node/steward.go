package node

import (
	"cmp"
	"context"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/protocol"
)

// inside is the steward's work on this host. Runner.mu covers it.
type inside struct {
	// cancel ends the work on one plan's orders.
	cancel context.CancelFunc
	// seen is the steward's last report under the plan in force, or nil.
	seen *protocol.ClusterReport
	// rewriter is the task that last said how far the Secrets are rewritten, and rewriting is what it said.
	rewriter  *task
	rewriting rewriting
}

type rewriting struct {
	done, hasPods bool
	problem       string
}

func (in *inside) endOrders() {
	if in.seen = nil; in.cancel != nil {
		in.cancel()
	}
}

// beSteward hands each plan to one steward, whose watches go on from one to the next.
func beSteward(ctx context.Context, t *task) error {
	steward, err := t.os.Steward(t.config)
	if err != nil {
		return err
	}
	defer steward.Close()
	for err == nil {
		orders, cancel := context.WithCancel(ctx)
		t.mu.Lock()
		plan, ended := t.plan, t.ended
		t.inside.cancel = cancel
		t.mu.Unlock()
		if ended {
			cancel()
			break
		}
		err = steward.Follow(orders, plan, t.manager, func(seen protocol.ClusterReport) {
			t.mu.Lock()
			defer t.mu.Unlock()
			if orders.Err() == nil {
				t.inside.seen = &seen
				t.publishCluster()
			}
		})
		cancel()
	}
	return err
}

func mustRewrite(n *protocol.Node) bool {
	return n.Steward != nil && (n.Steward.Orders.Restored || n.Steward.Orders.Rewrite != protocol.Rewrite{})
}

// rewriteSecrets tells of its failures in the cluster's report, since they are no fault of this host.
func rewriteSecrets(ctx context.Context, t *task) error {
	began := time.Now()
	pauses := wait.Backoff{Duration: time.Second, Factor: 1.1, Cap: writes.LongestPause, Steps: math.MaxInt}
	return pauses.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		hasPods, err := t.os.RewriteSecrets(ctx, t.config)
		now := rewriting{done: err == nil, hasPods: hasPods && err == nil}
		if err != nil && time.Since(began) > patience {
			now.problem = "rewriting Secrets: " + err.Error()
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		if !t.ended {
			t.inside.rewriter, t.inside.rewriting = t, now
			t.publishCluster()
		}
		return now.done, nil
	})
}

func (r *Runner) publishCluster() {
	if r.inside.seen == nil {
		return
	}
	report := *r.inside.seen
	if mustRewrite(r.plan) {
		var now rewriting
		if by := r.inside.rewriter; by != nil && !by.ended {
			now = r.inside.rewriting
		}
		if now.done {
			report.Etcd = new(*report.Etcd)
			report.Etcd.Rewritten, report.Etcd.HasPods = r.plan.Steward.Orders.Rewrite, now.hasPods
		}
		report.Settled, report.Problem = report.Settled && now.done, cmp.Or(report.Problem, now.problem)
	}
	r.report.Cluster(report)
}

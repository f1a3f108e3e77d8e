package node

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/network/podnet"
)

// repairPause keeps a program that removes each route as it is added from taking a whole processor.
const repairPause = 100 * time.Millisecond

// watchNetwork has the network repaired as soon as the kernel tells of a removal, and not at the next look.
func watchNetwork(ctx context.Context, t *task) error {
	watcher, canWatch := t.os.(hostos.NetworkWatcher)
	if !canWatch {
		return nil
	}
	// One restart of a network service may remove a thousand routes.
	logging := rate.NewLimiter(rate.Every(10*time.Second), 5)
	var due bool
	var woken time.Time
	return watcher.WatchNetwork(ctx, t.config.Node.Self.Addresses, func(d podnet.Disturbance) {
		t.mu.Lock()
		defer t.mu.Unlock()
		// A task that catches up with its plan removes things itself, and the kernel's word of that may come a little later.
		network := t.taskOf(settingUpNetwork)
		if network != nil && !network.caughtUp.IsZero() && time.Since(network.caughtUp) >= time.Second && d.Cause != "" && logging.Allow() {
			t.log.Warn("repairing the host's network, which another program has changed", "cause", d.Cause)
		}
		if d.ProxyFlushed {
			t.proxyFlushed.Store(true)
		}
		if due {
			return
		}
		due = true
		time.AfterFunc(repairPause-time.Since(woken), func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			due, woken = false, time.Now()
			for _, step := range []string{settingUpNetwork, "starting kube-proxy"} {
				if other := t.taskOf(step); other != nil && other.begun {
					other.wake()
				}
			}
		})
	})
}

// taskOf returns nil for a duty that the host does not have. mu must be held.
func (r *Runner) taskOf(step string) *task {
	for _, t := range r.tasks {
		if t != nil && t.duty.step == step {
			return t
		}
	}
	return nil
}

// restartFlushedProxy restarts a kube-proxy whose rules someone has flushed. It writes only what has changed, so it
// would not notice for an hour. Only the kernel's word shows a flush of rules that were never seen, or that an old copy has replaced.
func restartFlushedProxy(ctx context.Context, t *task, answer error) error {
	flushed, missing := t.proxyFlushed.Swap(false), t.os.ProxyRulesMissing(t.config.Node)
	if !flushed && !missing {
		t.seen = true
		return answer
	}
	if flushed || t.seen || time.Since(t.state.Since) > 2*time.Minute {
		t.log.Warn("restarting kube-proxy, since its nftables rules have been flushed")
		t.seen = false
		if t.os.Kill(ctx, "kube-proxy") == nil {
			// The kernel's word of this same flush may have come meanwhile.
			t.proxyFlushed.Store(false)
			_ = t.os.DropEmptiedProxyChains()
			t.state = t.os.Ensure(ctx, t.process)
		}
	}
	return errors.New("its nftables rules are missing")
}

package agent

import (
	"context"
	"errors"

	"github.com/muster/muster/internal/protocol"
)

// UpgradeDir is where, in the data directory, a new binary waits for its trial.
const UpgradeDir = "upgrade"

// trialDue is why an agent stops working to make way for a new binary.
type trialDue struct{ order protocol.AgentUpgrade }

func (trialDue) Error() string { return "a new binary is due for its trial" }

// Run joins if need be, and then works until ctx ends. What it started keeps running.
func Run(ctx context.Context, config Config) error {
	config.complete()
	for {
		working, stop := context.WithCancelCause(ctx)
		err := run(working, config, stop)
		due, isDue := errors.AsType[trialDue](context.Cause(working))
		stop(nil)
		if err != nil || !isDue || ctx.Err() != nil {
			return err
		}
		if err := config.Binary.Try(ctx, due.order); err != nil || ctx.Err() != nil {
			return err
		}
	}
}

// preparation is the fetching for the upgrade that one stream's plans order.
type preparation struct {
	order protocol.AgentUpgrade
	end   func()
}

// follow takes each plan's order, which may be nil.
func (p *preparation) follow(ctx context.Context, a *agent, order *protocol.AgentUpgrade) {
	if order != nil && *order == p.order {
		return
	}
	p.stop()
	if order == nil || a.Binary == nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	p.order, p.end = *order, func() { cancel(); <-done }
	go func() {
		defer close(done)
		if a.Binary.Prepare(ctx, *order, a.manager) && ctx.Err() == nil {
			a.stop(trialDue{*order})
		}
		a.reportUpgrade()
	}()
}

func (p *preparation) stop() {
	if p.end != nil {
		p.end()
	}
	*p = preparation{}
}

func (a *agent) reportUpgrade() {
	if a.Binary != nil {
		a.status.edit(func(r *protocol.Report) { r.Upgrade = a.Binary.Outcome() })
	}
}

func (a *agent) welcomed(skew string) {
	if skew != "" {
		a.Log.Warn("the manager sends this agent no plans; the host carries on", "cause", skew)
	}
	if a.Binary != nil {
		a.Binary.Welcomed(skew)
	}
}

package power

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/machine/bmc"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// line is this manager's dealings with one host's BMC.
type line struct {
	store *store.Store
	name  string
	// Reconciler.mu covers busy and again. The rest belongs to the one step under way.
	busy, again bool

	access    access
	client    *bmc.Client
	firstPoll time.Time
	// lastCall is when the last call ended, and last is its outcome. failures counts those in a row.
	lastCall     time.Time
	last         outcome
	failures     int
	wasConnected bool
	// claim is the last one that was found unsettled, at claimSeen.
	claim     string
	claimSeen time.Time
	// putOff is the last step of an order that the BMC was too busy for, first at putOffSince.
	putOff      string
	putOffSince time.Time
}

// outcome has a state or a fault.
type outcome struct {
	state    api.PowerState
	switched bool
	fault    *bmc.Error
	// abilities are asked for only by an install.
	abilities bmc.Abilities
}

func (o outcome) refused() bool { return o.fault != nil && o.fault.Reason == api.ReasonBadCredentials }

// step does at most one thing, and returns how long the next can wait.
func (l *line) step(ctx context.Context) (next time.Duration, gone bool) {
	view := l.store.Snapshot()
	host := record.Hosts.Get(view, l.name)
	var err error
	if host == nil || host.Spec.BMC == nil {
		gone, err = true, l.store.Update(ctx, l.forget)
	} else {
		next, err = l.serve(ctx, view, host)
	}
	if err != nil {
		return storeRetry, false
	}
	return next, gone
}

func (l *line) serve(ctx context.Context, view store.View, host *api.Host) (time.Duration, error) {
	if access := accessFor(view, host.Spec.BMC); access != l.access || l.client == nil {
		if l.client != nil || access.fault.Reason != "" {
			l.firstPoll = time.Time{}
		}
		l.access, l.client, l.lastCall, l.last, l.failures = access, bmc.New(access.target), time.Time{}, outcome{}, 0
		l.wasConnected = record.IsConnected(host)
	}
	power := powerOf(view, l.name)
	if i := slices.IndexFunc(power.Orders, func(o record.PowerOrder) bool { return !o.Finished() }); i >= 0 {
		return l.carryOut(ctx, host, power.Orders[i].ID)
	}
	if claim := claimOf(host); claim != "" && claim != power.SettledClaim && !isUncertain(view, l.name) && (l.last.fault == nil || l.untilPoll(host) <= 0) {
		if l.claim != claim {
			l.claim, l.claimSeen = claim, time.Now()
		}
		if wait := agentsHeadStart - time.Since(l.claimSeen); wait > 0 && record.IsConnected(host) && !isAtWork(host) {
			return wait, nil
		}
		return 0, l.store.Update(ctx, func(tx *store.Tx) error { return orderForClaim(tx, l.name) })
	}
	if l.untilPoll(host) <= 0 {
		l.wasConnected = record.IsConnected(host)
		l.call(ctx, "", time.Now().Add(readTimeout))
	}
	return l.untilPoll(host), l.report(ctx, host)
}

func (l *line) untilPoll(host *api.Host) time.Duration {
	interval := pollSilent
	switch {
	case l.last.refused():
		interval = pollRefused
	case l.wasConnected != record.IsConnected(host):
		return 0
	case l.lastCall.IsZero():
		return time.Until(l.firstPoll)
	case l.failures > 0:
		interval = min(firstRetry<<min(l.failures-1, 10), pollSilent)
	case record.IsConnected(host):
		interval = pollConnected
	}
	return time.Until(l.lastCall.Add(interval))
}

// call switches the host, or with an empty want reads its state.
func (l *line) call(ctx context.Context, want api.PowerState, deadline time.Time) outcome {
	return l.ask(ctx, deadline, func(ctx context.Context) (result outcome, err error) {
		if result.state = want; want == "" {
			result.state, err = l.client.State(ctx)
		} else {
			result.switched, err = l.client.Set(ctx, want)
		}
		return result, err
	})
}

func (l *line) ask(ctx context.Context, deadline time.Time, do func(context.Context) (outcome, error)) outcome {
	if l.last.refused() && time.Since(l.lastCall) < retryRefused {
		return l.last
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	var result outcome
	var err error = new(l.access.fault)
	if l.access.fault.Reason == "" {
		result, err = do(ctx)
	}
	if fault, failed := errors.AsType[*bmc.Error](err); failed {
		result.state, result.fault = "", fault
		l.failures++
	} else {
		l.failures = 0
	}
	l.lastCall, l.last = time.Now(), result
	return result
}

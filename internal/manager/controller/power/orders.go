package power

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// firstState is the state that each action asks for first. A cycle becomes an order to switch on once
// the host is off, so that a step that runs twice does not restart it twice.
var firstState = map[api.PowerAction]api.PowerState{
	api.PowerActionOn: api.PowerOn, api.PowerActionOff: api.PowerOff, api.PowerActionCycle: api.PowerOff,
}

// powerOf returns a copy of the host's record, or an empty one.
func powerOf(view store.View, host string) *record.Power {
	var power record.Power
	if stored := record.Powers.Get(view, host); stored != nil {
		power = *stored
	}
	power.Name, power.Orders = host, slices.Clone(power.Orders)
	return &power
}

func findOrder(power *record.Power, id string) *record.PowerOrder {
	if i := slices.IndexFunc(power.Orders, func(o record.PowerOrder) bool { return o.ID == id }); i >= 0 {
		return &power.Orders[i]
	}
	return nil
}

func removeOrder(power *record.Power, id string) {
	power.Orders = slices.DeleteFunc(power.Orders, func(o record.PowerOrder) bool { return o.ID == id })
}

func newOrder(host *api.Host, id string, action api.PowerAction) record.PowerOrder {
	return record.PowerOrder{ID: id, Action: action, BMC: host.Spec.BMC.Address, Deadline: time.Now().Add(orderLifetime)}
}

// isUncertain reports whether a restored store may be wrong about whose a host is.
func isUncertain(view store.View, host string) bool {
	return record.Frozen(view) || record.IsUnverified(view, host)
}

// isAtWork reports whether a claimed host's agent has begun on its claim, which shows that the host was on.
func isAtWork(host *api.Host) bool {
	return host.Status.Progress != nil && host.Status.Progress.Plan != ""
}

func orderForClaim(tx *store.Tx, name string) error {
	host, power := record.Hosts.Get(tx, name), powerOf(tx, name)
	if host == nil || host.Spec.BMC == nil || claimOf(host) == "" || claimOf(host) == power.SettledClaim {
		return nil
	}
	if isAtWork(host) {
		power.SettledClaim = claimOf(host)
		return record.Powers.Put(tx, power)
	}
	order := newOrder(host, rand.Text(), api.PowerActionOn)
	order.Claim = claimOf(host)
	power.Orders = append(power.Orders, order)
	return record.Powers.Put(tx, power)
}

// outlivesItsClaim is false for the second half of a cycle, which must not leave the host off.
func outlivesItsClaim(view store.View, host string, order record.PowerOrder) bool {
	_, claim := record.HolderOf(view, host)
	return order.Holder != "" && order.WillCut() && (claim == nil || claim.UID != order.Holder || claim.IsWiping())
}

// carryOut takes one step of an order, after making sure with the store that it still stands.
// It returns how long the next step must wait.
func (l *line) carryOut(ctx context.Context, host *api.Host, id string) (time.Duration, error) {
	view, err := l.store.Sync(ctx)
	if err != nil {
		return 0, err
	}
	order := findOrder(powerOf(view, l.name), id)
	if order == nil || order.Finished() {
		return 0, nil
	}
	var result outcome
	var dropped string
	switch {
	case time.Now().After(order.Deadline):
		dropped = "it was not carried out before its deadline; ask again if you still want it"
	case order.BMC != host.Spec.BMC.Address:
		dropped = "the host's BMC has changed since it was given; ask again if you still want it"
	case outlivesItsClaim(view, l.name, *order):
		dropped = "the tenant that gave it no longer holds the host"
	case outlivesItsAttempt(view, l.name, *order):
		return 0, l.store.Update(ctx, func(tx *store.Tx) error {
			power := powerOf(tx, l.name)
			removeOrder(power, id)
			return record.Powers.Put(tx, power)
		})
	default:
		l.wasConnected = record.IsConnected(host)
		result = l.send(ctx, view, *order)
	}
	if result.fault != nil && result.fault.Busy && l.mayPutOff(*order) {
		return retryBusy, nil
	}
	return 0, l.store.Update(ctx, func(tx *store.Tx) error {
		if dropped == "" {
			if err := putOutcome(tx, host, result); err != nil {
				return err
			}
		}
		return finishStep(tx, l.name, *order, result, dropped)
	})
}

// A BMC that is busy is asked again every retryBusy, for busyPatience.
const (
	retryBusy    = 2 * time.Second
	busyPatience = time.Minute
)

// mayPutOff leaves the order time for one more try, so that it fails with the BMC's answer and not by its deadline.
func (l *line) mayPutOff(order record.PowerOrder) bool {
	if step := order.ID + " " + string(order.Action); step != l.putOff {
		l.putOff, l.putOffSince = step, time.Now()
	}
	return order.Action != api.PowerActionStatus && time.Since(l.putOffSince) < busyPatience && time.Until(order.Deadline) > 5*retryBusy
}

func finishStep(tx *store.Tx, name string, done record.PowerOrder, result outcome, dropped string) error {
	host, power := record.Hosts.Get(tx, name), powerOf(tx, name)
	order := findOrder(power, done.ID)
	if host == nil || order == nil || order.Finished() || order.Action != done.Action {
		return nil
	}
	switch {
	case dropped != "":
		order.Failure = "the order was dropped: " + dropped
	case result.fault != nil:
		order.Failure = result.fault.Message
	case order.Action == api.PowerActionCycle:
		order.Action, order.Deadline = api.PowerActionOn, time.Now().Add(orderLifetime)
	default:
		order.Result, order.Cards, order.HasMedia = result.state, result.abilities.MACs, result.abilities.Media
	}
	if link := record.Links.Get(tx, name); link != nil && result.state == api.PowerOff && done.WillCut() {
		power.CutAgent, power.CutAt = link.Instance, time.Now()
	}
	failure, needless := order.Failure, done.Claim != "" && record.IsConnected(host)
	if done.Claim != "" {
		if done.Claim == claimOf(host) && (failure == "" || needless) {
			power.SettledClaim = done.Claim
		}
		removeOrder(power, done.ID)
	} else if done.Attempt != "" && order.Finished() && !isAwaited(done) {
		removeOrder(power, done.ID)
	}
	if err := record.Powers.Put(tx, power); err != nil {
		return err
	}
	cause := fmt.Sprintf("`power %s`", done.Action)
	if done.Claim != "" {
		cause = "powering on for a new claim"
	} else if done.Attempt != "" {
		cause = "an install's " + string(done.Action)
	}
	switch {
	case failure != "" && done.Action != api.PowerActionStatus && !needless:
		return record.AddEvent(tx, "Host", host, record.Event{Warning: true, Reason: "PowerFailed", Message: cause + " failed: " + failure})
	case failure == "" && result.switched:
		return record.AddEvent(tx, "Host", host, record.Event{Reason: "Powered" + string(result.state), Message: "Switched by " + cause})
	}
	return nil
}

package power

import (
	"context"
	"errors"
	"net/netip"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/machine/bmc"
	"github.com/muster/muster/internal/machine/netboot"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// outlivesItsAttempt is false for the orders that leave a machine tidy: the second half of a cycle, and the end of a boot.
func outlivesItsAttempt(view store.View, host string, order record.PowerOrder) bool {
	install := record.Installs.Get(view, host)
	return order.Attempt != "" && order.Action != api.PowerActionOn && order.Action != record.PowerActionEndBoot &&
		(!install.IsUnderWay() || install.Order.Attempt.ID != order.Attempt)
}

// isAwaited reports whether an install takes up the outcome of one of its orders.
func isAwaited(order record.PowerOrder) bool {
	return order.Action == api.PowerActionOff || order.Action == record.PowerActionBoot
}

// send carries out the first step of an order that stands in a view.
func (l *line) send(ctx context.Context, view store.View, order record.PowerOrder) outcome {
	switch {
	case order.Action == record.PowerActionBoot:
		url, attempt := "", record.Installs.Get(view, l.name).Order.Attempt
		if server, err := netip.ParseAddrPort(attempt.MediaServer); err == nil {
			url = netboot.MediaURL(server, attempt.Token)
		}
		return l.ask(ctx, order.Deadline, func(ctx context.Context) (outcome, error) {
			return outcome{state: api.PowerOn, switched: true}, l.client.BootOnce(ctx, url)
		})
	case order.Action == record.PowerActionEndBoot:
		return l.ask(ctx, order.Deadline, func(ctx context.Context) (result outcome, err error) {
			if err = l.client.EndBoot(ctx); err == nil {
				result.state, err = l.client.State(ctx)
			}
			return result, err
		})
	case order.Action == api.PowerActionOff && order.Attempt != "":
		return l.ask(ctx, order.Deadline, func(ctx context.Context) (result outcome, err error) {
			// Some BMCs know the cards only while the machine is on.
			result.abilities, err = l.client.Abilities(ctx)
			fault, failed := errors.AsType[*bmc.Error](err)
			if boot := record.Hosts.Get(view, l.name).Spec.Boot; failed && (!fault.Unlisted || boot.Method != api.BootNetwork || boot.MAC == "") {
				return result, err
			}
			// Another host's machine is left as it is, and the install then fails.
			if record.OtherHostWithCards(view, l.name, result.abilities.MACs) != "" {
				result.state, err = l.client.State(ctx)
				return result, err
			}
			result.state = api.PowerOff
			result.switched, err = l.client.Set(ctx, api.PowerOff)
			return result, err
		})
	}
	return l.call(ctx, firstState[order.Action], order.Deadline)
}

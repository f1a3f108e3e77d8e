package power

import (
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/quorum"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
)

const (
	checkEvery = 50 * time.Millisecond
	// reportGrace is how long after its deadline an order's outcome may take to be recorded and collected.
	reportGrace = 10 * time.Second
)

// Handler serves POST hosts/{name}/power. It works on any manager, since it only records an order and waits.
func Handler(records *store.Store) http.Handler {
	return route.JSON(func(r *http.Request, request api.PowerRequest) (api.PowerResult, error) {
		var tenant *auth.Caller
		if caller := auth.CallerOf(r.Context()); caller.Role != api.RoleAdmin {
			tenant = caller
		}
		state, err := do(r.Context(), records, r.PathValue("name"), request, tenant)
		return api.PowerResult{Power: state}, err
	})
}

// Do records an order and waits for its outcome. An order that is recorded stands even if ctx ends.
func Do(ctx context.Context, records *store.Store, host string, request api.PowerRequest) (api.PowerState, error) {
	return do(ctx, records, host, request, nil)
}

// do is Do, held to what a tenant may order unless that is nil.
func do(ctx context.Context, records *store.Store, host string, request api.PowerRequest, tenant *auth.Caller) (api.PowerState, error) {
	if !slices.Contains(api.PowerActions(), request.Action) {
		return "", route.Errorf(http.StatusBadRequest, "the action is %.40q, and must be one of %v", request.Action, api.PowerActions())
	}
	id := rand.Text()
	if err := records.Update(ctx, func(tx *store.Tx) error {
		holder, err := claimOfTenant(tx, tenant, host, request.Action)
		if err != nil {
			return err
		}
		return addOrder(tx, host, id, holder, request)
	}); err != nil {
		return "", err
	}
	order, err := awaitOrder(ctx, records, host, id)
	if err != nil {
		return "", err
	}
	// Should this fail, a later order clears this one away.
	_ = records.Update(ctx, func(tx *store.Tx) error {
		power := powerOf(tx, host)
		if removeOrder(power, id); len(power.Orders) == 0 && power.SettledClaim == "" && power.CutAgent == "" {
			record.Powers.Delete(tx, host)
			return nil
		}
		return record.Powers.Put(tx, power)
	})
	if order.Failure != "" && tenant != nil {
		// The cause quotes the BMC.
		return "", route.Errorf(http.StatusBadGateway, "the order for host %q was not carried out; ask an administrator, whom `muster describe host %[1]s` tells why", host)
	}
	if order.Failure != "" {
		return "", route.Errorf(http.StatusBadGateway, "%s", order.Failure)
	}
	return order.Result, nil
}

// claimOfTenant returns the claim under which a tenant gives an order, or "" for no tenant.
func claimOfTenant(view store.View, tenant *auth.Caller, name string, action api.PowerAction) (string, error) {
	if tenant == nil {
		return "", nil
	}
	if err := tenant.MayUse(view, name); err != nil {
		return "", err
	}
	host := record.Hosts.Get(view, name)
	_, claim := record.HolderOf(view, name)
	cycles := action == api.PowerActionCycle
	switch waits := record.AwaitsFormat(view, record.TenancyFormat); {
	case !cycles && action != api.PowerActionStatus:
		return "", route.Errorf(http.StatusForbidden, "only administrators switch a host %s; a tenant may run `muster host power cycle %s`", action, name)
	case waits != nil:
		return "", route.Errorf(http.StatusConflict, "a tenant cannot reach the power of host %q yet, so ask an administrator: %v", name, waits)
	case host == nil || host.Spec.BMC == nil:
		return "", route.Errorf(http.StatusConflict, "the site does not control the power of host %q; ask an administrator", name)
	case cycles && claim.IsWiping():
		return "", route.Errorf(http.StatusConflict, "host %q has left its cluster; ask an administrator", name)
	case cycles && (host.Spec.Drain || host.Spec.Unschedulable && host.Status.Power == api.PowerOff):
		return "", route.Errorf(http.StatusForbidden, "an administrator has taken host %q out of service, and may be at work on it; ask one to run `muster host uncordon %[1]s`", name)
	case slices.ContainsFunc(powerOf(view, name).Orders, func(o record.PowerOrder) bool { return !o.Finished() && o.Claim == "" }):
		// So a tenant never takes the places that an administrator's orders need.
		return "", route.Errorf(http.StatusConflict, "host %q has a power order waiting; try again when that has ended", name)
	}
	return claim.UID, nil
}

func addOrder(tx *store.Tx, name, id, holder string, request api.PowerRequest) error {
	action := request.Action
	host, power := record.Hosts.Get(tx, name), powerOf(tx, name)
	power.Orders = slices.DeleteFunc(power.Orders, func(o record.PowerOrder) bool { return o.Finished() && time.Since(o.Deadline) > reportGrace })
	switch {
	case host == nil:
		return route.Errorf(http.StatusNotFound, "there is no host %.80q; `muster get hosts` lists them", name)
	case host.Spec.BMC == nil:
		return route.Errorf(http.StatusConflict, "host %q has no BMC; set its spec.bmc", name)
	case record.Frozen(tx) && action != api.PowerActionStatus:
		return route.Errorf(http.StatusConflict, "host %q is not switched while the site is frozen after a restore; have an administrator run `muster restore review`", name)
	case holder != "" && action != api.PowerActionStatus && record.Installs.Get(tx, name).IsUnderWay():
		return route.Errorf(http.StatusConflict, "host %q is being reinstalled; wait for that to end", name)
	case len(power.Orders) >= mostOpenOrders:
		return route.Errorf(http.StatusConflict, "host %q has %d power orders waiting; try again when its BMC has answered", name, len(power.Orders))
	}
	if outage := action.Outage(); outage != "" && !request.Force {
		if err := quorum.Check(tx, outage, name); err != nil {
			return err
		}
	}
	// The operator has the last word, even over a claim that the Host's status does not show yet.
	if action == api.PowerActionOff {
		if _, claim := record.HolderOf(tx, name); claim != nil {
			power.SettledClaim = claim.UID
		}
	}
	order := newOrder(host, id, action)
	order.Holder = holder
	power.Orders = append(power.Orders, order)
	return record.Powers.Put(tx, power)
}

func awaitOrder(ctx context.Context, records *store.Store, host, id string) (*record.PowerOrder, error) {
	for tick := time.Tick(checkEvery); ; {
		switch order := findOrder(powerOf(records.Snapshot(), host), id); {
		case order == nil:
			return nil, route.Errorf(http.StatusConflict, "host %q or its BMC was removed before the order was finished", host)
		case order.Finished():
			return order, nil
		case time.Since(order.Deadline) > reportGrace:
			return nil, route.Errorf(http.StatusServiceUnavailable, "no manager reported on the order before its deadline; an administrator can see how it ended with `muster host power status %s`", host)
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

package quorum

import (
	"net/http"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
)

// Routes ask about an outage, and begin and end a drain. Power orders have their own.
type Routes struct{ Store *store.Store }

func (q Routes) Check(r *http.Request, request api.OutageCheck) (route.None, error) {
	if !slices.Contains([]api.Outage{api.OutageDrain, api.OutageOff, api.OutageCycle}, request.Outage) {
		return route.None{}, route.Errorf(http.StatusBadRequest, "the outage is %.40q, and must be drain, off or cycle", request.Outage)
	}
	view, err := q.Store.Sync(r.Context())
	if err != nil {
		return route.None{}, err
	}
	for _, host := range request.Hosts {
		if err := auth.CallerOf(r.Context()).MayUse(view, host); err != nil {
			return route.None{}, err
		}
	}
	return route.None{}, Check(view, request.Outage, request.Hosts...)
}

// Drain is the Host's own for an administrator. A tenant's is part of its claim, and so cannot reach the next holder.
func (q Routes) Drain(r *http.Request, request api.DrainRequest) (route.None, error) {
	name, caller := r.PathValue("name"), auth.CallerOf(r.Context())
	return route.None{}, q.Store.Update(r.Context(), func(tx *store.Tx) error {
		host, err := hostFor(tx, caller, name)
		if err != nil {
			return err
		}
		if err := Check(tx, api.OutageDrain, name); err != nil && !request.Force {
			return err
		}
		if caller.Role != api.RoleAdmin {
			if err := record.AwaitsFormat(tx, record.TenancyFormat); err != nil {
				return route.Errorf(http.StatusConflict, "a tenant cannot drain host %q yet, so ask an administrator: %v", name, err)
			}
			return setTenantsDrain(tx, name, true)
		}
		if host.Spec.Drain && host.Spec.Unschedulable {
			return nil
		}
		host = host.DeepCopy()
		host.Spec.Drain, host.Spec.Unschedulable = true, true
		host.Generation++
		return record.Hosts.Put(tx, host)
	})
}

// Undrain ends a tenant's drain, and never what the Host's spec says.
func (q Routes) Undrain(r *http.Request, _ route.None) (route.None, error) {
	name, caller := r.PathValue("name"), auth.CallerOf(r.Context())
	return route.None{}, q.Store.Update(r.Context(), func(tx *store.Tx) error {
		host, err := hostFor(tx, caller, name)
		if err != nil {
			return err
		}
		_, claim := record.HolderOf(tx, name)
		if caller.Role != api.RoleAdmin && (host.Spec.Drain || host.Spec.Unschedulable && !claim.Drain) {
			return route.Errorf(http.StatusForbidden, "an administrator has cordoned or drained host %q; ask one to run `muster host uncordon %[1]s`", name)
		}
		return setTenantsDrain(tx, name, false)
	})
}

func hostFor(view store.View, caller *auth.Caller, name string) (*api.Host, error) {
	if err := caller.MayUse(view, name); err != nil {
		return nil, err
	}
	host := record.Hosts.Get(view, name)
	if host == nil {
		return nil, route.Errorf(http.StatusNotFound, "there is no host %.80q; `muster get hosts` lists them", name)
	}
	return host, nil
}

func setTenantsDrain(tx *store.Tx, name string, drain bool) error {
	allocation, claim := record.HolderOf(tx, name)
	if claim == nil {
		return nil
	}
	return record.SetDrain(tx, allocation, name, drain)
}

package actions

import (
	"net/http"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// Replace asks for another host in a host's place or, with DELETE, takes that back while the host has not begun to leave.
func (a *Actions) Replace(r *http.Request, _ route.None) (route.None, error) {
	name, wanted := r.PathValue("name"), r.Method == http.MethodPost
	erase := wanted && route.EraseOrder(r.Context()) != ""
	caller := auth.CallerOf(r.Context())
	return route.None{}, a.Store.Update(r.Context(), func(tx *store.Tx) error {
		if err := caller.MayUse(tx, name); err != nil {
			return err
		}
		if record.Hosts.Get(tx, name) == nil {
			return route.Errorf(http.StatusNotFound, "there is no host %.80q; `muster get hosts` lists them", name)
		}
		allocation, claim := record.HolderOf(tx, name)
		switch {
		case claim == nil:
			return route.Errorf(http.StatusConflict, "host %q is in no cluster, so it has no place to be taken. An administrator can keep it out of clusters with `muster host cordon %[1]s`", name)
		case !claim.IsStaying() && wanted && !erase:
			return nil
		case !claim.IsStaying() && !wanted:
			return route.Errorf(http.StatusConflict, "host %q is leaving cluster %s already, and that cannot be undone", name, allocation.Cluster)
		}
		byTenant := caller.Role != api.RoleAdmin
		if byTenant {
			if err := mayTenantReplace(tx, allocation.Namespace(), *claim, wanted); err != nil {
				return err
			}
		}
		var err error
		if wanted {
			err = record.AskReplacement(tx, allocation, name, byTenant)
		} else {
			err = record.CancelReplacement(tx, allocation, name)
		}
		if err == nil && erase {
			err = giveUpVolumes(tx, name)
		}
		if cluster := record.ClusterOf(tx, allocation); err == nil && cluster != nil {
			return record.OutdateConditions(tx, cluster)
		}
		return err
	})
}

// mayTenantReplace keeps a tenant from undoing an administrator's order, and from taking ever more hosts in the place of some
// that never leave, which maxHosts does not count.
func mayTenantReplace(view store.View, namespace string, claim record.Claim, wanted bool) error {
	if err := record.AwaitsFormat(view, record.TenancyFormat); err != nil {
		return route.Errorf(http.StatusConflict, "a tenant cannot replace host %q yet, so ask an administrator: %v", claim.Host, err)
	}
	if !wanted && claim.IsReplaced() && (claim.Replacement() != lifecycle.Asked || !claim.TenantAsked) {
		return route.Errorf(http.StatusForbidden, "this tenant did not ask for host %q to be replaced; ask an administrator to run `muster host replace %[1]s --cancel`", claim.Host)
	}
	most := record.LimitsOf(view, namespace).MaxHosts
	if !wanted || claim.IsReplaced() || !claim.IsStaying() || most == nil {
		return nil
	}
	var replaced []string
	for _, allocation := range record.AllocationsIn(view, namespace) {
		for _, other := range allocation.Claims {
			if other.IsReplaced() {
				replaced = append(replaced, other.Host)
			}
		}
	}
	if len(replaced) > 0 && len(replaced) >= int(*most) {
		return route.Errorf(http.StatusConflict, "host %q is not replaced: the tenant's maxHosts is %d, and so many replaced hosts have yet to leave (%s). "+
			"`muster describe host %s` says what one waits for; or ask an administrator", claim.Host, *most, text.List(replaced), replaced[0])
	}
	return nil
}

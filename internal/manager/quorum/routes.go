package quorum

import (
	"net/http"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
)

// Routes ask about an outage, and order a drain. Power orders have their own.
type Routes struct{ Store *store.Store }

// Register adds the routes.
func (q Routes) Register(admins route.Mux) {
	admins.Handle("POST "+api.ActionPrefix+"/outage-check", route.JSON(q.check))
	admins.Handle("POST "+api.ActionPrefix+"/hosts/{name}/drain", route.JSON(q.drain))
}

func (q Routes) check(r *http.Request, request api.OutageCheck) (route.None, error) {
	if !slices.Contains([]api.Outage{api.OutageDrain, api.OutageOff, api.OutageCycle}, request.Outage) {
		return route.None{}, route.Errorf(http.StatusBadRequest, "the outage is %.40q, and must be drain, off or cycle", request.Outage)
	}
	view, err := q.Store.Sync(r.Context())
	if err != nil {
		return route.None{}, err
	}
	return route.None{}, Check(view, request.Outage, request.Hosts...)
}

func (q Routes) drain(r *http.Request, request api.DrainRequest) (route.None, error) {
	name := r.PathValue("name")
	return route.None{}, q.Store.Update(r.Context(), func(tx *store.Tx) error {
		host := record.Hosts.Get(tx, name)
		if host == nil {
			return route.Errorf(http.StatusNotFound, "there is no host %.80q; `muster get hosts` lists them", name)
		}
		if host.Spec.Drain && host.Spec.Unschedulable {
			return nil
		}
		if err := Check(tx, api.OutageDrain, name); err != nil && !request.Force {
			return err
		}
		host = host.DeepCopy()
		host.Spec.Drain, host.Spec.Unschedulable = true, true
		host.Generation++
		return record.Hosts.Put(tx, host)
	})
}

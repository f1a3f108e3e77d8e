package host

import (
	"fmt"
	"net/http"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
)

// ClearHandler takes an administrator's word that nothing of a host's last tenant is left on it.
func ClearHandler(records *store.Store) http.Handler {
	return route.JSON(func(r *http.Request, _ route.None) (route.None, error) {
		return route.None{}, records.Update(r.Context(), func(tx *store.Tx) error {
			return clearHost(tx, r.PathValue("name"), auth.CallerOf(r.Context()).Name)
		})
	})
}

func clearHost(tx *store.Tx, name, by string) error {
	host, history := record.Hosts.Get(tx, name), record.HostHistories.Get(tx, name)
	switch holder, _ := record.HolderOf(tx, name); {
	case host == nil && history == nil:
		return route.Errorf(http.StatusNotFound, "there is no host %.80q; `muster get hosts` lists them", name)
	case holder != nil:
		return route.Errorf(http.StatusConflict, "host %q is in cluster %s. Clear it once it has left and is wiped; `muster describe host %[1]s` shows how far that is", name, holder.Cluster)
	case record.IsUnverified(tx, name):
		return route.Errorf(http.StatusConflict, "host %q may have served another tenant since the backup that the site was restored from. See `muster restore review`", name)
	case host == nil:
		record.HostHistories.Delete(tx, name)
		return nil
	case history == nil || history.Served == nil:
		return nil
	}
	cleared := *history
	cleared.Served, host = nil, host.DeepCopy()
	host.Status.LastServed = nil
	if err := record.HostHistories.Put(tx, &cleared); err != nil {
		return err
	}
	if err := record.Hosts.Put(tx, host); err != nil {
		return err
	}
	return record.AddEvent(tx, "Host", host, record.Event{Reason: "Cleared", Message: fmt.Sprintf("%s cleared the host of %s", by, whom(history.Served))})
}

func whom(served *api.LastServed) string {
	if served.Mixed {
		return "its earlier tenants"
	}
	return "namespace " + served.Namespace
}

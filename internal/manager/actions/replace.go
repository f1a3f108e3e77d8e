package actions

import (
	"net/http"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/rollout"
)

func (a *Actions) registerLifecycle(admins, users route.Mux, at func(method, path string) string) {
	admins.Handle(at("POST", "/hosts/{name}/replacement"), route.JSON(a.replace))
	admins.Handle(at("DELETE", "/hosts/{name}/replacement"), route.JSON(a.replace))
	users.Handle(at("POST", "/hosts/{name}/erase-volumes"), route.JSON(a.eraseVolumes))
	users.Handle(at("POST", "/namespaces/{namespace}/clusters/{name}/snapshot"), route.JSON(a.orderSnapshot))
	users.Handle(at("POST", "/namespaces/{namespace}/clusters/{name}/restore"), route.JSON(a.restoreCluster))
	users.HandleFunc(at("GET", "/namespaces/{namespace}/snapshots/{name}/file"), a.snapshotFile)
}

// replace asks for another host in a host's place or, with DELETE, takes that back while the host has not begun to leave.
func (a *Actions) replace(r *http.Request, _ route.None) (route.None, error) {
	name, wanted := r.PathValue("name"), r.Method == http.MethodPost
	erase := wanted && route.EraseOrder(r.Context()) != ""
	return route.None{}, a.Store.Update(r.Context(), func(tx *store.Tx) error {
		if record.Hosts.Get(tx, name) == nil {
			return route.Errorf(http.StatusNotFound, "there is no host %.80q; `muster get hosts` lists them", name)
		}
		allocation, member := record.HolderOf(tx, name)
		switch {
		case member == nil:
			return route.Errorf(http.StatusConflict, "host %q is in no cluster, so it has no place to be taken. `muster host cordon` keeps it out of clusters", name)
		case member.Stage != "" && wanted && !erase:
			return nil
		case member.Stage != "" && !wanted:
			return route.Errorf(http.StatusConflict, "host %q is leaving cluster %s already, and that cannot be undone", name, allocation.Cluster)
		}
		next := allocation.Edit()
		if next.Member(name).EraseVolumes = false; erase {
			if err := giveUpVolumes(tx, next, next.Member(name)); err != nil {
				return err
			}
		}
		// A new round of placement also clears the refusal of a replacement that is taken back.
		if next.Generation, next.Member(name).Replace = 0, ""; wanted {
			next.Member(name).Replace = rollout.Asked
		}
		if cluster := record.ClusterOf(tx, allocation); cluster != nil {
			if err := record.OutdateConditions(tx, cluster); err != nil {
				return err
			}
		}
		return record.Allocations.Put(tx, next)
	})
}

package manager

import (
	"net/http"
	"path/filepath"
	"strconv"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/backup/offsite"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/membership"
	"github.com/muster/muster/internal/manager/recovery"
	"github.com/muster/muster/internal/manager/route"
)

func (p *parts) backupRoutes(admins, open route.Mux) {
	(&recovery.Routes{Store: p.records, Files: p.files, Call: p.fleet.Call, Suspended: p.site.Suspended}).Register(admins, open)
	admins.HandleFunc("GET "+api.ActionPrefix+"/backup", func(w http.ResponseWriter, r *http.Request) {
		file, err := backup.Take(r.Context(), p.Backend, p.records.Keys())
		if err != nil {
			route.Fail(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Length", strconv.Itoa(len(file)))
		_, _ = w.Write(file)
	})
}

// backupLoops are the controllers that keep the site's backups: on every manager's disk and, from the leader, at the destination.
func (p *parts) backupLoops(term membership.Term) []*controller.Loop {
	shelf := p.Dir.backups()
	keeper := &backup.Keeper{Manager: p.Name, Store: p.records, Backend: p.Backend, Dir: shelf, Log: p.Log}
	loops := []*controller.Loop{controller.NewLoop("backups", 1, keeper)}
	if !term.Leader {
		return loops
	}
	copier := &offsite.Copier{Store: p.records, Backups: shelf, Files: p.files, Obtain: p.depot.Obtain, Log: p.Log}
	copies := controller.NewLoop("copies", 2, copier).For(term.Site())
	keeper.Taken = func() { copies.Add(offsite.CopyKey) }
	return append(loops, copies)
}

func (d *DataDir) backups() backup.Dir { return backup.Dir(filepath.Join(d.path, backup.DirName)) }

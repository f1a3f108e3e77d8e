package manager

import (
	"net/http"
	"strconv"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/membership"
	"github.com/muster/muster/internal/manager/recovery"
	"github.com/muster/muster/internal/manager/route"
)

func (p *parts) backupRoutes(admins route.Mux) {
	(&recovery.Routes{Store: p.records, Files: p.files}).Register(admins)
	admins.HandleFunc("GET "+api.ActionPrefix+"/backup", func(w http.ResponseWriter, r *http.Request) {
		file, err := backup.Take(r.Context(), p.Backend, p.Dir.key)
		if err != nil {
			route.Fail(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Length", strconv.Itoa(len(file)))
		_, _ = w.Write(file)
	})
}

// backupLoops are the controllers that keep the site's backups, on every manager or on the leader.
func (p *parts) backupLoops(_ membership.Term) []*controller.Loop { return nil }

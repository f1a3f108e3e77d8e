package manager

import (
	"cmp"
	"context"
	"net/http"
	"net/http/pprof"
	"path/filepath"
	"strconv"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/actions"
	"github.com/muster/muster/internal/manager/apiserver"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/auth/auditlog"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/controller/agents"
	"github.com/muster/muster/internal/manager/controller/claim"
	"github.com/muster/muster/internal/manager/controller/host"
	"github.com/muster/muster/internal/manager/controller/power"
	"github.com/muster/muster/internal/manager/controller/recovery"
	"github.com/muster/muster/internal/manager/controller/rekey"
	"github.com/muster/muster/internal/manager/controller/siteca"
	"github.com/muster/muster/internal/manager/controller/template"
	"github.com/muster/muster/internal/manager/controller/tenancy"
	"github.com/muster/muster/internal/manager/display"
	"github.com/muster/muster/internal/manager/filestore"
	"github.com/muster/muster/internal/manager/fleet"
	"github.com/muster/muster/internal/manager/jumphost"
	"github.com/muster/muster/internal/manager/membership/joining"
	"github.com/muster/muster/internal/manager/quorum"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/trust"
	"github.com/muster/muster/internal/manager/xds"
	"github.com/muster/muster/internal/protocol"
)

// routes returns all that the manager serves. What it opens for that is closed when ctx ends.
// Each route needs a row in access_test.go.
func (p *parts) routes(ctx context.Context) (http.Handler, error) {
	resources, err := apiserver.New(apiserver.Config{
		Store: p.records, Authenticator: p.site.Authenticator(), Authorizer: p.site.Authorizer(), Address: p.Advertise, HasFile: p.fileStore.Secure,
		Steps: p.steps,
	})
	if err != nil {
		return nil, err
	}
	if err := p.site.AcceptOIDC(ctx, p.Access.OIDC, p.Log); err != nil {
		return nil, err
	}
	p.offboarder = &tenancy.Offboarder{Store: p.records, Groups: p.site.GroupsByNamespace(api.RoleTenant, api.RoleViewer)}
	auditing := p.Access.Audit
	auditing.Dir = cmp.Or(auditing.Dir, filepath.Join(p.Dir.path, "audit"))
	audit, err := auditlog.Open(auditing, p.Log)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, audit.Close)
	measured := p.metrics(audit)

	table := &route.Table{}
	readers := table.Behind(p.site.ReadersOnly)
	readers.Handle("/", resources)
	readers.Handle("POST "+clusterPath+"/login", route.JSON(trust.Routes{Store: p.records}.IssuePersonal))
	p.userRoutes(table.Behind(p.site.UsersOnly))
	p.adminRoutes(table.Behind(p.site.AdminsOnly), table, measured)
	p.openRoutes(table.Open())
	return &gate{routes: table, site: p.site, clock: p.clock, limits: auth.NewLimits(), order: route.NewOrder(), audit: audit, metrics: measured}, p.serveMetrics(ctx, measured)
}

const (
	hostPath    = api.ActionPrefix + "/hosts/{name}"
	clusterPath = api.ActionPrefix + "/namespaces/{namespace}/clusters/{name}"
)

func at(method, path string) string { return method + " " + api.ActionPrefix + path }

func (p *parts) actions() *actions.Actions {
	return &actions.Actions{Store: p.records, Site: p.site, Fleet: p.fleet, Files: p.files}
}

func (p *parts) recovery() *recovery.Routes {
	return &recovery.Routes{Store: p.records, Files: p.files, Call: p.fleet.Call, Suspended: p.site.Suspended}
}

// userRoutes are for administrators and tenants. Each checks that what a tenant names is its own.
func (p *parts) userRoutes(users route.Mux) {
	act, outages, keys := p.actions(), quorum.Routes{Store: p.records}, trust.Routes{Store: p.records}
	users.Handle(at("POST", "/plan"), claim.PlanHandler(p.records))
	users.Handle(at("POST", "/outage-check"), route.JSON(outages.Check))
	users.HandleFunc(at("GET", "/namespaces/{namespace}/snapshots/{name}/file"), act.SnapshotFile)

	users.Handle("GET "+hostPath+"/checks", route.JSON(act.HostChecks))
	users.Handle("GET "+hostPath+"/logs/{program}", route.JSON(act.HostLogs))
	users.Handle("POST "+hostPath+"/power", power.Handler(p.records))
	users.Handle("POST "+hostPath+"/drain", route.JSON(outages.Drain))
	users.Handle("DELETE "+hostPath+"/drain", route.JSON(outages.Undrain))
	users.Handle("POST "+hostPath+"/replacement", route.JSON(act.Replace))
	users.Handle("DELETE "+hostPath+"/replacement", route.JSON(act.Replace))
	users.Handle("POST "+hostPath+"/rejoin", route.JSON(act.Rejoin))
	users.Handle("POST "+hostPath+"/erase-volumes", route.JSON(act.EraseVolumes))

	users.Handle("POST "+clusterPath+"/snapshot", route.JSON(act.OrderSnapshot))
	users.Handle("POST "+clusterPath+"/restore", route.JSON(act.RestoreCluster))
	users.Handle("POST "+clusterPath+"/credential", route.JSON(keys.Issue))
	users.Handle("GET "+clusterPath+"/kubeconfigs", route.JSON(keys.List))
	users.Handle("POST "+clusterPath+"/revoke", route.JSON(keys.Revoke))
	users.Handle("POST "+clusterPath+"/rotate", route.JSON(keys.Rotate))
}

func (p *parts) adminRoutes(admins route.Mux, table *route.Table, measured http.Handler) {
	act, restored, ca := p.actions(), p.recovery(), siteca.Routes{Rotator: p.rotator, OldDoors: p.doors.OldDoors}
	rollouts := template.Routes{Store: p.records}
	upgrade := agents.Routes{Store: p.records, Version: p.Version, Spread: p.fileStore.Spread}
	admins.Handle(at("GET", "/check"), route.JSON(act.Check))
	admins.HandleFunc(at("HEAD", "/files/{digest}"), act.HasFile)
	admins.HandleFunc(at("PUT", "/files/{digest}"), act.PutFile)
	admins.Handle("POST "+clusterPath+"/keys", route.JSON(trust.Routes{Store: p.records}.ExportKeys))

	admins.Handle("POST "+hostPath+"/forget", route.JSON(act.Forget))
	admins.Handle("POST "+hostPath+"/accept", route.JSON(act.Accept))
	admins.Handle("POST "+hostPath+"/install", route.JSON(act.Install))
	admins.Handle("DELETE "+hostPath+"/install", route.JSON(act.CancelInstall))
	admins.Handle("POST "+hostPath+"/erase", route.JSON(act.Erase))
	admins.Handle("POST "+hostPath+"/clear", host.ClearHandler(p.records))
	admins.Handle("POST "+hostPath+"/revoke", route.JSON(ca.RevokeHost))
	admins.Handle(at("GET", "/clustertemplates/{name}/rollout"), route.JSON(rollouts.Show))
	admins.Handle(at("POST", "/clustertemplates/{name}/rollout"), route.JSON(rollouts.Steer))
	admins.Handle(at("POST", "/clustertemplates/{name}/schedule"), route.JSON(rollouts.Foresee))
	admins.Handle(at("POST", "/agents/upgrade"), route.JSON(upgrade.Start))
	admins.Handle(at("GET", "/agents/upgrade"), route.JSON(upgrade.Show))
	admins.Handle(at("DELETE", "/agents/upgrade"), route.JSON(upgrade.Cancel))

	admins.Handle(at("POST", "/tokens"), route.JSON(act.CreateToken))
	admins.Handle(at("GET", "/tokens"), route.JSON(act.ListTokens))
	admins.Handle(at("DELETE", "/tokens/{id}"), route.JSON(act.RevokeToken))
	admins.Handle(at("POST", "/tokens/confirm"), route.JSON(act.ConfirmTokens))
	admins.Handle(at("POST", "/namespaces/{namespace}/offboarding"), route.JSON(p.offboarder.Order))
	admins.Handle(at("GET", "/namespaces/{namespace}/offboarding"), route.JSON(p.offboarder.Status))

	admins.Handle(at("GET", "/site/ca"), route.JSON(ca.Status))
	admins.Handle(at("POST", "/site/ca/rotate"), route.JSON(ca.Rotate))
	admins.Handle(at("POST", "/site/ca/finish"), route.JSON(ca.Finish))
	admins.Handle(at("POST", "/site/admins/revoke"), route.JSON(ca.RevokeAdmins))
	admins.Handle(at("POST", "/site/envoys/revoke"), route.JSON(ca.RevokeEnvoys))
	admins.Handle(at("GET", "/encryption-key"), route.JSON(p.keys.Status))
	admins.Handle(at("POST", "/encryption-key"), route.JSON(p.keys.Start))

	admins.Handle(at("POST", "/members/tokens"), route.JSON(p.createManagerToken))
	admins.Handle(at("GET", "/members"), p.groupRoute(listServers))
	admins.Handle(at("DELETE", "/members"), p.groupRoute(removeServer))

	admins.HandleFunc(at("GET", "/backup"), p.serveBackup)
	admins.Handle(at("GET", "/backup/newest"), route.JSON(p.newestBackup))
	admins.Handle(at("GET", "/restore"), route.JSON(restored.Review))
	admins.Handle(at("POST", "/restore/resume"), route.JSON(restored.Resume))
	admins.Handle(at("POST", "/restore/namespaces/{namespace}/clusters/{name}"), route.JSON(restored.AcceptCluster))
	admins.Handle(at("POST", "/restore/hosts/{name}"), route.JSON(restored.AcceptHost))

	admins.Handle(at("GET", "/routes"), route.JSON(func(*http.Request, route.None) ([]string, error) { return table.Patterns(), nil }))
	admins.Handle("GET /metrics", measured)
	admins.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	admins.Handle("GET /debug/pprof/heap", pprof.Handler("heap"))
	admins.Handle("GET /debug/pprof/goroutine", pprof.Handler("goroutine"))
}

// openRoutes are for agents, installers, jump hosts, front doors, Envoys and other managers. Each does its own authentication, if it needs any.
func (p *parts) openRoutes(open route.Mux) {
	p.probeRoutes(open)
	open.Handle("GET "+protocol.ManagersPath, p.doors)

	open.Handle("POST "+protocol.JoinPath, route.JSON(p.fleet.Join))
	open.Handle("POST "+protocol.RenewPath, route.JSON(p.fleet.Renew))
	open.Handle("GET "+protocol.EnrolledPath, route.JSON(p.fleet.Enrolled))
	open.Handle("POST "+protocol.CertificatesPath, route.JSON(p.fleet.Certificates))
	open.Handle("POST "+protocol.RequestsPath, route.JSON(p.fleet.RequestSigner()))
	open.HandleFunc("GET "+protocol.StreamPath, p.fleet.Stream)
	open.HandleFunc("GET "+protocol.FilesPath+"{digest}", p.fleet.File)
	open.HandleFunc("PUT "+protocol.SnapshotsPath+"{name}/{digest}", p.fleet.PutSnapshot)
	open.HandleFunc("POST "+protocol.EscrowPath, p.recovery().Present)
	open.Handle("POST "+protocol.InstallerPath, route.JSON(p.installers.Report))
	open.HandleFunc("GET "+protocol.InstallerDiskPath, p.installers.Disk)

	open.Handle("GET "+api.LoginPath, route.JSON(p.site.Login))
	issuers := trust.Routes{Store: p.records}
	open.Handle("GET "+api.IssuersPath+"{uid}/.well-known/openid-configuration", route.JSON(issuers.Discover))
	open.Handle("GET "+api.IssuersPath+"{uid}/keys", route.JSON(issuers.PublicKeys))
	jump := &jumphost.Routes{Store: p.records, Site: p.site, Log: p.Log}
	open.Handle("GET "+protocol.JumpHostsPath, route.JSON(jump.Hosts))
	open.Handle("POST "+protocol.JumpRebootPath, route.JSON(jump.Reboot))
	open.Handle("POST "+xds.StreamPath, p.site.XDSOnly(xds.Handler(p.records, p.Log)))
	open.Handle("POST "+xds.CredentialPath, p.site.AdminsOnly(xds.CredentialHandler(p.site)))

	open.Handle("POST "+joining.Path, route.JSON(p.welcome))
	open.Handle(filestore.Path+"{digest}", p.site.PeersOnly(p.fileStore))
	open.Handle("POST "+fleet.CallPath+"{host}", p.site.PeersOnly(route.JSON(p.fleet.CallForPeer)))
	open.Handle("POST "+clockPath, p.site.PeersOnly(route.JSON(serveClock)))
	open.Handle("GET "+display.Path, p.site.PeersOnly(p.steps))
	open.Handle("POST "+rekey.NextKeyPath, p.site.PeersOnly(route.JSON(p.keys.GiveNext)))
	open.Handle("POST "+siteca.EnvoysPath, p.site.PeersOnly(route.JSON(siteca.Routes{Rotator: p.rotator}.ListOldEnvoys)))
}

// probeRoutes answer anyone, so they give no detail.
func (p *parts) probeRoutes(mux route.Mux) {
	mux.HandleFunc("GET /healthz", serveHealth)
	mux.HandleFunc("GET /livez", serveHealth)
	// Flux asks for this one, to learn whether to throttle itself.
	mux.HandleFunc("GET /livez/ping", serveHealth)
	mux.HandleFunc("GET /readyz", p.serveReadiness)
}

// monitoringRoutes are all that --metrics-listen serves.
func (p *parts) monitoringRoutes(measured http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", measured)
	p.probeRoutes(mux)
	return mux
}

func (p *parts) serveBackup(w http.ResponseWriter, r *http.Request) {
	file, err := backup.Take(r.Context(), p.Backend, p.records.Keys())
	if err != nil {
		route.Fail(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.Itoa(len(file)))
	_, _ = w.Write(file)
}

// newestBackup says when the newest backup on this manager's disk was taken. The time is zero if there is none.
func (p *parts) newestBackup(*http.Request, route.None) (time.Time, error) {
	all, err := p.Dir.backups().List()
	return all.Of(backup.SeriesOf(p.records.Snapshot()), time.Now()).Newest().Taken, err
}

// Package manager puts a manager together: the store, the API, the agents' streams and the controllers.
package manager

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/buildinfo"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/clock"
	"github.com/muster/muster/internal/manager/controller/rekey"
	"github.com/muster/muster/internal/manager/controller/siteca"
	"github.com/muster/muster/internal/manager/controller/tenancy"
	"github.com/muster/muster/internal/manager/display"
	"github.com/muster/muster/internal/manager/filestore"
	"github.com/muster/muster/internal/manager/fleet"
	"github.com/muster/muster/internal/manager/installers"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/membership"
	"github.com/muster/muster/internal/manager/membership/peer"
	"github.com/muster/muster/internal/manager/membership/roster"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// Config is what a manager runs with.
type Config struct {
	// Name is the manager's among the Members. ReplicaPattern tells which names are one replica; nil means the default.
	Name           string
	ReplicaPattern *regexp.Regexp
	// Version is what agents' versions are held against; by default this build's.
	Version string
	// Format is the newest format of the store that the manager agrees to; by default store.Format.
	Format int

	Dir     *DataDir
	Backend kv.Backend
	// KeepsHistory leaves an external etcd's history alone when the encryption key is replaced.
	KeepsHistory bool
	Listener     net.Listener
	// Advertise is the host and port that clients reach the manager at.
	Advertise string
	// Names are further names and addresses for its certificate.
	Names     []string
	Heartbeat time.Duration
	// SiteRanges, if set, are written to the SiteConfig: the clients that the scope "site" admits.
	SiteRanges []netip.Prefix
	Access     auth.Options
	Boot       BootOptions
	Log        *slog.Logger
	// Observe, if set, is called at the start of each term.
	Observe func(Insides)
}

// parts are what the routes and the controllers are built from.
type parts struct {
	Config
	clock      *clock.Guard
	peers      *peer.Client
	records    *store.Store
	site       *auth.Site
	steps      *display.Board
	fleet      *fleet.Fleet
	installers *installers.Server
	files      blob.Dir
	fileStore  *filestore.Store
	keys       *rekey.Manager
	doors      *roster.Server
	rotator    *siteca.Rotator
	offboarder *tenancy.Offboarder
}

// Run serves until ctx ends, until a newer manager of the same replica displaces this one, or until the store is too damaged to follow
// or has a key that this manager lacks.
// Nothing is served or decided before the store has loaded.
func Run(ctx context.Context, config Config) error {
	defer config.Listener.Close()
	config.Version = cmp.Or(config.Version, buildinfo.Version())
	config.Format = cmp.Or(config.Format, store.Format)
	config.Boot.Timeout = cmp.Or(config.Boot.Timeout, DefaultBootTimeout)
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	began, guard := time.Now(), clock.NewGuard()
	var atWork atomic.Bool
	records, err := config.Dir.openStore(ctx, config.Backend, store.Options{
		Kinds: record.Kinds(), FirstFormat: config.Format, OnDamage: fail, Log: config.Log,
		MayCommit: func() error {
			// A clock is often set just after a boot, while the manager waits for its store.
			if !atWork.Load() {
				guard.Settle(nil, true)
			}
			return guard.Check()
		},
	})
	if err != nil {
		return err
	}
	defer records.Close()
	config.Log.Info("loaded the store", "took", time.Since(began).Round(time.Millisecond))
	p := &parts{Config: config, clock: guard, records: records, files: config.Dir.files()}
	if p.site, err = auth.Open(ctx, records); err != nil {
		return err
	}
	if err := errors.Join(p.Dir.markSite(), p.storeSettings(ctx)); err != nil {
		return err
	}
	peers := peer.New(records, config.Name, p.site.PeerTLS())
	defer peers.Close()
	p.peers = peers
	p.fileStore = filestore.New(records, p.files, peers)
	defer p.fileStore.Close()
	if strays := p.fileStore.Strays(); len(strays) > 0 {
		p.Log.Warn("keeping files that this store does not know of; delete them by hand if nothing needs them", "in", p.files, "files", text.List(strays))
	}
	p.steps = display.New(ctx, records, peers)
	p.fleet = fleet.New(fleet.Config{
		Name: config.Name, Version: config.Version, Store: records, Site: p.site, Peers: peers, Files: p.fileStore, Steps: p.steps,
		Heartbeat: config.Heartbeat, Clock: guard, Log: config.Log,
	})
	p.keys = &rekey.Manager{
		Name: p.Name, Store: records, Backend: p.Backend, KeepsHistory: p.KeepsHistory, File: &rekey.File{Path: p.Dir.KeyFile, Own: p.Dir.ownsKeyFile()},
		Backups: p.Dir.backups(), Peers: peers, Call: p.fleet.Call, Log: p.Log,
	}
	p.installers = installers.New(records, p.site, p.fileStore, p.Boot.Timeout)
	p.doors = roster.Handler(records)
	p.rotator = &siteca.Rotator{Store: records, Site: p.site, Peers: peers, Backups: p.Dir.backups()}
	handler, err := p.routes(ctx)
	if err != nil {
		return err
	}
	if err := config.Dir.writeKubeconfig(p.site, config.Advertise); err != nil {
		return err
	}

	err = p.work(ctx, handler, &atWork)
	if cause := context.Cause(ctx); errors.Is(cause, kv.ErrDamaged) || errors.Is(cause, store.ErrWrongKey) {
		return p.Dir.withWayToKey(cause)
	}
	return err
}

// work joins the Members only now that requests can be served, since front doors and agents follow them.
func (p *parts) work(ctx context.Context, handler http.Handler, atWork *atomic.Bool) error {
	boots, err := p.listenForBoots()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	var displaced, bootFailure error
	defer running.Wait()
	defer cancel()
	if boots != nil {
		running.Go(func() {
			defer cancel()
			bootFailure = boots.Serve(ctx)
		})
	}
	watches := newWatches()
	cutOff := func(is bool) {
		if p.fleet.SetCutOff(is); is {
			watches.end()
		}
	}
	registration, err := membership.Join(ctx, membership.Config{
		Store: p.records, Backend: p.Backend, Name: p.Name, Address: p.Advertise, Pattern: p.ReplicaPattern, CutOff: cutOff, Log: p.Log,
		Boot: p.Boot.address(), Version: p.Version, Format: max(p.Format, p.records.Snapshot().Format()),
		CheckClock: p.clock.Check, SettleClock: p.settleClock,
	})
	if err != nil {
		return err
	}
	atWork.Store(true)
	running.Go(func() {
		defer cancel()
		displaced = registration.Keep(ctx)
	})
	running.Go(func() { p.fleet.Run(ctx) })
	running.Go(func() { p.keepKubeconfig(ctx) })
	running.Go(func() { p.scrub(ctx) })
	running.Go(func() { registration.KeepFormat(ctx, p.backUpFormat) })
	running.Go(func() { registration.Serve(ctx, p.control) })
	err = p.serve(ctx, watches.track(handler))
	cancel()
	running.Wait()
	return errors.Join(displaced, bootFailure, err)
}

func (p *parts) serve(ctx context.Context, handler http.Handler) error {
	host, _, _ := net.SplitHostPort(p.Advertise)
	line, security := newHandshakeLine(p.Listener), p.site.TLSConfig(append([]string{host}, p.Names...))
	security.GetConfigForClient = line.awaitPlace
	server := &http.Server{
		Handler: handler, TLSConfig: security,
		ReadHeaderTimeout: headerPatience, IdleTimeout: 90 * time.Second, MaxHeaderBytes: 64 << 10,
		// Port scans and agents that lose power break handshakes all day.
		ErrorLog:    slog.NewLogLogger(p.Log.Handler(), slog.LevelDebug),
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	p.Log.Info("serving", "url", "https://"+p.Advertise, "kubeconfig", p.Dir.Kubeconfig())
	if err := server.ServeTLS(line, "", ""); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

package announcer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"net/http"
	"net/netip"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/gateway"
	"github.com/muster/muster/internal/gateway/election"
	"github.com/muster/muster/internal/gateway/floating"
	"github.com/muster/muster/internal/gateway/forward"
	"github.com/muster/muster/internal/gateway/pulse"
	"github.com/muster/muster/internal/gateway/resident"
	"github.com/muster/muster/internal/gateway/speaker"
	"github.com/muster/muster/internal/gateway/tenant"
	"github.com/muster/muster/internal/kubewatch"
	"github.com/muster/muster/internal/network/nft"
	"github.com/muster/muster/internal/protocol"
)

// gatewayGrace is how long a gateway may be away, as for a restart, while its rules forward on.
const gatewayGrace = 10 * time.Second

// errErased ends an announcer whose host was wiped by an older agent, which knows no such program.
var errErased = errors.New("its configuration has been erased")

type announcer struct {
	path string
	log  *slog.Logger

	config Config
	digest string
	// cluster is nil until the API or the state file has shown it.
	cluster *tenant.State
	nodes   *pulse.Monitor
	// forwards is what the gateway has said of itself.
	forwards       atomic.Bool
	gatewayChanged kubewatch.Signal

	// These are worked out from the inputs in madeFrom.
	madeFrom inputs
	rules    forward.Rules
	tables   []nft.Table
	duty     duty

	// bare is set while the kernel is known to have neither table. swept are the rules by which stale flows were last forgotten.
	bare  bool
	swept forward.Rules
	// groups are by the host's address in their segment.
	groups   map[netip.Prefix]*floating.Group
	speaker  *speaker.Speaker
	speaksAs string
	sessions atomic.Pointer[func(context.Context) []api.BGPSession]
}

type inputs struct {
	digest   string
	cluster  *tenant.State
	silent   string
	forwards bool
}

// Run serves as the file at path says until ctx ends. It then withdraws every address, and leaves its rules for Remove.
// A change to the file that is not valid is logged and ignored.
func Run(ctx context.Context, path string, log *slog.Logger) (err error) {
	a := &announcer{path: path, log: log, nodes: pulse.NewMonitor(log), gatewayChanged: kubewatch.NewSignal(), groups: map[netip.Prefix]*floating.Group{}}
	if a.config, a.digest, err = load(path, ""); err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.HandleFunc(sessionsPath, func(w http.ResponseWriter, r *http.Request) {
		var sessions []api.BGPSession
		if ask := a.sessions.Load(); ask != nil {
			sessions = (*ask)(r.Context())
		}
		_ = json.NewEncoder(w).Encode(sessions)
	})
	loop, err := resident.Listen("announcer", protocol.AnnouncerPort, routes, log)
	if err != nil {
		return err
	}
	defer loop.Close()

	var changes resident.Changes[*tenant.State]
	c := a.config
	watcher := tenant.Watcher{Self: c.Self.Name, Narrow: true, FollowsNodes: c.Routed && c.Self.IsControlPlane(), Kubeconfig: c.Kubeconfig, StateFile: c.StateFile}
	if c.Self.IsGateway() {
		a.cluster = &tenant.State{}
	} else if a.cluster, changes.Cluster, err = watcher.Follow(ctx, log); err != nil {
		return err
	}
	if c.Routed && (c.Self.IsGateway() || c.Self.IsControlPlane()) {
		go a.followGateway(ctx)
	}
	resident.RaisePriority()
	changes.Rules, changes.Peer = nft.Removed(ctx, forward.ServicesTableName), a.gatewayChanged
	for {
		trouble := a.pass(ctx)
		if errors.Is(trouble, errErased) {
			return errors.Join(trouble, a.speak(ctx, nil, nil), a.stand(nil, false), a.config.removeRules())
		}
		loop.Passed(a.digest, trouble)
		if changes.Nodes = a.nodes.Changed(); !resident.Await(ctx, loop, changes, &a.cluster) {
			return errors.Join(a.speak(ctx, nil, nil), a.stand(nil, false))
		}
	}
}

func (a *announcer) followGateway(ctx context.Context) {
	removed := nft.Removed(ctx, forward.TableName)
	for heard := (time.Time{}); ctx.Err() == nil; {
		asking, cancel := context.WithTimeout(ctx, gatewayGrace/4)
		err := gateway.Forwards(asking)
		if cancel(); !errors.Is(err, resident.ErrNoAnswer) {
			heard = time.Now()
		}
		if settled := time.Since(heard) > gatewayGrace || !errors.Is(err, resident.ErrNoAnswer); settled && a.forwards.Swap(err == nil) != (err == nil) {
			a.gatewayChanged.Raise()
		}
		select {
		case <-removed:
			// Without its rules a gateway has no grace.
			heard = time.Time{}
		case <-time.After(resident.PassEvery / 2):
		case <-ctx.Done():
		}
	}
}

// pass takes every step that is due, and returns what keeps the announcer from being ready.
func (a *announcer) pass(ctx context.Context) error {
	config, digest, configErr := load(a.path, a.digest)
	if errors.Is(configErr, fs.ErrNotExist) {
		return errErased
	} else if configErr == nil && digest != a.digest {
		a.config, a.digest = config, digest
	}
	silent := a.nodes.Silent()
	if now := (inputs{a.digest, a.cluster, fmt.Sprint(silent), a.forwards.Load()}); now != a.madeFrom {
		cluster := cmp.Or(a.cluster, &tenant.State{})
		a.madeFrom, a.rules, a.duty = now, a.config.rules(cluster, silent), a.config.duty(cluster, now.forwards, silent)
		a.tables = []nft.Table{a.config.guards(cluster), a.rules.Table()}
		a.nodes.Follow(ctx, a.duty.watched, len(a.config.Peers))
	}
	// Rules come before announcements, so that no client is drawn to a host that would not serve it.
	rulesErr := a.ensureTables()
	routes := a.duty.routes
	if rulesErr != nil {
		routes = slices.DeleteFunc(slices.Clone(routes), func(address netip.Addr) bool { return address != a.config.Floating })
	}
	err := cmp.Or(configErr, rulesErr, errors.Join(a.speak(ctx, a.config.Announce.Routers, routes), a.stand(a.duty.contests, rulesErr == nil)))
	if a.cluster == nil {
		return cmp.Or(err, errors.New("the cluster's Services cannot be listed yet"))
	}
	if rulesErr == nil && len(a.rules.Doors)+len(a.swept.Doors) > 0 && !reflect.DeepEqual(a.rules, a.swept) {
		if err := a.rules.ForgetStale(); err != nil {
			return err
		}
		a.swept = a.rules
	}
	return err
}

// ensureTables leaves those of an earlier process alone until the cluster is known, so that no node port opens meanwhile.
func (a *announcer) ensureTables() (err error) {
	bare := !slices.ContainsFunc(a.tables, func(t nft.Table) bool { return len(t.Chains) > 0 })
	if a.cluster == nil || bare && a.bare {
		return nil
	}
	for _, table := range a.tables {
		err = errors.Join(err, table.Ensure())
	}
	a.bare = bare && err == nil
	return err
}

func (a *announcer) speak(ctx context.Context, routers []protocol.Router, routes []netip.Addr) (err error) {
	identity := ""
	if len(routers) > 0 {
		identity = fmt.Sprint(a.config.Self.Addresses, routers[0].LocalASN)
	}
	if a.speaker != nil && identity != a.speaksAs {
		a.sessions.Store(nil)
		a.speaker.Stop()
		a.speaker = nil
	}
	if len(routers) == 0 {
		return nil
	}
	if a.speaksAs = identity; a.speaker == nil {
		if a.speaker, err = speaker.Start(ctx, a.config.Self, routers[0].LocalASN, a.log); err != nil {
			return err
		}
	}
	running := a.speaker
	a.sessions.Store(new(func(ctx context.Context) []api.BGPSession { return running.Sessions(ctx, routers) }))
	return errors.Join(running.Announce(routes), running.Follow(ctx, routers, a.config.turn()))
}

func (a *announcer) stand(contests map[netip.Addr]contest, fit bool) (err error) {
	c, wanted := a.config, map[netip.Prefix]map[netip.Addr]floating.Contest{}
	for address, part := range contests {
		own := c.Self.AddressLike(address)
		if wanted[own] == nil {
			wanted[own] = map[netip.Addr]floating.Contest{}
		}
		wanted[own][address] = floating.Contest{Name: part.rank, Standing: election.Standing{Fit: fit, Informed: true, Yielding: part.yielding}, Candidates: part.others}
	}
	maps.DeleteFunc(a.groups, func(own netip.Prefix, group *floating.Group) bool {
		ends := wanted[own] == nil || group.Misplaced()
		if ends {
			err = errors.Join(err, group.Stop())
		}
		return ends
	})
	for own, its := range wanted {
		if a.groups[own] == nil {
			group, failed := floating.StartGroup(own, c.Announce.Key, a.log)
			if err = errors.Join(err, failed); failed != nil {
				continue
			}
			a.groups[own] = group
		}
		a.groups[own].SetKeys(c.Announce.Key, c.Announce.OtherKey)
		err = errors.Join(err, a.groups[own].Stand(its, c.others(c.Peers, own.Addr())))
	}
	return err
}

// Remove takes away the rules, the connections and the addresses of an announcer that has stopped and whose file was at path.
func Remove(path string) error {
	// Without the file the addresses are not known, and lapse.
	config, _, _ := load(path, "")
	for _, announced := range config.Announce.Addresses {
		if err := floating.Release(announced.Address); err != nil {
			return err
		}
	}
	return config.removeRules()
}

func (c Config) removeRules() error {
	none := forward.Rules{Services: true}
	if err := errors.Join(none.Table().Ensure(), nft.Table{Name: guardTableName}.Ensure()); err != nil || c.Announce.Serial == 0 {
		return err
	}
	return none.ForgetStale()
}

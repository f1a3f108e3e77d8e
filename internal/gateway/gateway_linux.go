package gateway

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"reflect"
	"sync/atomic"

	"github.com/muster/muster/internal/gateway/balancer"
	"github.com/muster/muster/internal/gateway/election"
	"github.com/muster/muster/internal/gateway/floating"
	"github.com/muster/muster/internal/gateway/forward"
	"github.com/muster/muster/internal/gateway/pulse"
	"github.com/muster/muster/internal/gateway/resident"
	"github.com/muster/muster/internal/gateway/tenant"
	"github.com/muster/muster/internal/network/nft"
	"github.com/muster/muster/internal/protocol"
)

type gateway struct {
	path string
	log  *slog.Logger

	config Config
	digest string
	// cluster is nil until the API or the state file has shown it.
	cluster    *tenant.State
	apiServers balancer.Monitor
	nodes      *pulse.Monitor
	// forwards is set while the rules are in the kernel, and are made from the cluster's Services.
	forwards  atomic.Bool
	candidate *floating.Candidate
	// swept are the rules by which stale flows were last forgotten.
	swept forward.Rules
	// served is set once an API server has been ready.
	served bool
}

// Run serves as the file at path says until ctx ends. It then hands over the floating address, and leaves its rules
// for Remove. A change to the file that is not valid is logged and ignored.
func Run(ctx context.Context, path string, log *slog.Logger) error {
	g := &gateway{path: path, log: log, apiServers: balancer.NewMonitor(log), nodes: pulse.NewMonitor(log)}
	if err := g.reload(ctx); err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.HandleFunc(forwardingPath, func(w http.ResponseWriter, _ *http.Request) {
		if !g.forwards.Load() {
			http.Error(w, "the gateway does not forward", http.StatusServiceUnavailable)
		}
	})
	loop, err := resident.Listen("gateway", protocol.GatewayHealthPort, routes, log)
	if err != nil {
		return err
	}
	defer loop.Close()

	var changes resident.Changes[*tenant.State]
	watcher := tenant.Watcher{Self: g.config.Self.Name, Kubeconfig: g.config.Kubeconfig, StateFile: g.config.StateFile}
	if g.cluster, changes.Cluster, err = watcher.Follow(ctx, log); err != nil {
		return err
	}
	resident.RaisePriority()
	changes.Rules = nft.Removed(ctx, forward.TableName)
	for {
		changes.Peer = g.apiServers.Changed()
		trouble := g.pass(ctx)
		loop.Passed(g.digest, trouble)
		if changes.Nodes = g.nodes.Changed(); !resident.Await(ctx, loop, changes, &g.cluster) {
			return g.standDown()
		}
	}
}

// pass takes every step that is due, and returns what keeps the gateway from being ready.
func (g *gateway) pass(ctx context.Context) error {
	configErr := g.reload(ctx)
	apiServers := g.apiServers.Verdict()
	g.served = g.served || apiServers.Ready
	rules := g.config.rules(apiServers.Best, cmp.Or(g.cluster, &tenant.State{}), g.nodes.Silent())
	rules.Dead = apiServers.Silent
	rulesErr := rules.Table().Ensure()
	g.forwards.Store(rulesErr == nil && g.cluster != nil)
	g.nodes.Follow(ctx, g.config.watched(rules), len(g.config.Front.Candidates))
	electionErr := g.stand(election.Standing{Fit: rulesErr == nil, Informed: g.cluster != nil && g.served, Yielding: g.config.yielding()})
	switch err := cmp.Or(configErr, rulesErr, electionErr); {
	case g.cluster == nil:
		return cmp.Or(err, errors.New("the cluster's Services cannot be listed yet"))
	case rulesErr == nil:
		return cmp.Or(g.sweep(rules), err, g.checkAddress(apiServers.Ready))
	default:
		return err
	}
}

func (g *gateway) reload(ctx context.Context) error {
	config, digest, err := load(g.path)
	if err != nil || digest == g.digest {
		return err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(config.CA)) {
		return fmt.Errorf("%s: authority: it holds no PEM certificate", g.path)
	}
	var apiServers []netip.AddrPort
	if address := config.Front.Address; address.IsValid() {
		apiServers = withPort(config.addresses(address, protocol.Peer.ServesAPI), config.Network.APIPort)
	}
	g.apiServers.Follow(ctx, apiServers, roots)
	g.config, g.digest = config, digest
	return nil
}

func (g *gateway) sweep(rules forward.Rules) error {
	if reflect.DeepEqual(rules, g.swept) {
		return nil
	}
	if err := rules.ForgetStale(); err != nil {
		return err
	}
	g.swept = rules
	return nil
}

// Remove takes away the rules, the connections and the address of a gateway that has stopped and whose file was at path.
func Remove(path string) error {
	// Without the file the address is not known, and lapses.
	if config, _, err := load(path); err == nil && config.Front.Address.IsValid() && !config.Front.Routed {
		if err := floating.Release(config.Front.Address); err != nil {
			return err
		}
	}
	var none forward.Rules
	if err := none.Table().Ensure(); err != nil {
		return err
	}
	return none.ForgetStale()
}

package gateway

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"reflect"
	"time"

	"github.com/muster/muster/internal/gateway/balancer"
	"github.com/muster/muster/internal/gateway/election"
	"github.com/muster/muster/internal/gateway/floating"
	"github.com/muster/muster/internal/gateway/forward"
	"github.com/muster/muster/internal/gateway/tenant"
	"github.com/muster/muster/internal/network/nft"
	"github.com/muster/muster/internal/protocol"
)

// passEvery is how soon a changed file is followed and flushed rules are back, if no probe comes first.
const passEvery = time.Second

type gateway struct {
	path string
	log  *slog.Logger

	config Config
	digest string
	// cluster is nil until the API or the state file has shown it.
	cluster    *tenant.State
	apiServers balancer.Monitor
	candidate  *floating.Candidate
	// swept are the rules by which stale flows were last forgotten.
	swept forward.Rules
	// served is set once an API server has been ready.
	served bool
}

// Run serves as the file at path says until ctx ends. It then hands over the floating address, and leaves its rules
// for Remove. A change to the file that is not valid is logged and ignored.
func Run(ctx context.Context, path string, log *slog.Logger) error {
	g := &gateway{path: path, log: log, apiServers: balancer.NewMonitor(log)}
	if err := g.reload(ctx); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", healthAddress)
	if err != nil {
		return fmt.Errorf("is another gateway running on this host? %w", err)
	}
	questions := make(chan question)
	health := healthServer(questions)
	defer health.Close()
	go func() { _ = health.Serve(listener) }()

	var states <-chan *tenant.State
	if g.cluster, states, err = followCluster(ctx, g.config, log); err != nil {
		return err
	}
	raisePriority()
	flushed := nft.Removed(ctx, forward.TableName)
	var asked *question
	for complaint := ""; ; {
		checked := g.apiServers.Changed()
		trouble := g.pass(ctx)
		if now := fmt.Sprint(trouble); now != complaint {
			complaint = now
			log.Info("the gateway's state has changed", "ready", trouble == nil, "trouble", trouble)
		}
		if asked != nil {
			if trouble == nil && asked.config != g.digest {
				trouble = errors.New("the gateway follows another configuration")
			}
			asked.answer <- trouble
			asked = nil
		}
		select {
		case q := <-questions:
			asked = &q
		case g.cluster = <-states:
		case <-checked:
		case <-flushed:
		case <-time.After(passEvery):
		case <-ctx.Done():
			return g.standDown()
		}
	}
}

// pass takes every step that is due, and returns what keeps the gateway from being ready.
func (g *gateway) pass(ctx context.Context) error {
	configErr := g.reload(ctx)
	apiServers := g.apiServers.Verdict()
	g.served = g.served || apiServers.Ready
	rules := g.config.rules(apiServers.Best, cmp.Or(g.cluster, &tenant.State{}))
	rules.Dead = apiServers.Silent
	rulesErr := rules.Table().Ensure()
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
	if config, _, err := load(path); err == nil && config.Front.Address.IsValid() {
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

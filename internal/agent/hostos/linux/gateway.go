//go:build linux

package linux

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/muster/muster/internal/gateway"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

func (h *Host) gatewayConfig() string { return kubeconf.Host{Dir: h.nodeDir()}.Conf("gateway.json") }

func (h *Host) gatewayState() string {
	return kubeconf.Host{Dir: h.nodeDir()}.Conf("gateway-state.json")
}

// gatewayDuties run the gateway on a candidate, and leave nothing of it on any other host.
func (r *run) gatewayDuties(after ...*duty) []*duty {
	if !r.node.Front.IsCandidate(r.node.Self.Name) {
		return []*duty{{step: "stopping gateway", check: r.stopGateway, once: true, timeout: patience}}
	}
	path := r.gatewayConfig()
	config := gateway.ConfigFor(r.node, r.config.Kubeconfig(protocol.Gateway), r.gatewayState())
	write := func(context.Context) error { return config.Write(path) }
	configured := &duty{step: "configuring the gateway", check: write, every: patience}
	program := kubeconf.Program{Name: "gateway", Args: []string{"program", "gateway", "--config", path}}
	return []*duty{configured, programDuty(program, r.gatewayIsWell(config), append(after, configured)...)}
}

// gatewayIsWell restarts a gateway that hangs, since there may be no other to take the address.
func (r *run) gatewayIsWell(config gateway.Config) check {
	var silentSince time.Time
	return func(ctx context.Context) error {
		err := config.Probe(ctx)
		switch {
		case !errors.Is(err, gateway.ErrNoAnswer):
			silentSince = time.Time{}
		case silentSince.IsZero():
			silentSince = time.Now()
		case time.Since(silentSince) > patience:
			silentSince = time.Time{}
			_ = r.programs.Kill(context.WithoutCancel(ctx), "gateway")
		}
		return err
	}
}

// stopGateway removes the gateway's file last: as long as that is there, something may be left.
func (r *run) stopGateway(ctx context.Context) error {
	if _, err := os.Stat(r.gatewayConfig()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := r.programs.Stop(ctx, "gateway"); err != nil {
		return err
	}
	if err := errors.Join(gateway.Remove(r.gatewayConfig()), os.RemoveAll(r.gatewayState())); err != nil {
		return err
	}
	return os.Remove(r.gatewayConfig())
}

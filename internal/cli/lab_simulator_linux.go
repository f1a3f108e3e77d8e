package cli

import (
	"context"
	"net/netip"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/agent/hostos/simulated"
	"github.com/muster/muster/internal/installer/baresim"
	"github.com/muster/muster/internal/lab"
)

func newSimulator() lab.Simulator {
	world := simulated.NewWorld()
	return func(name string, addresses []netip.Prefix) lab.SimulatedHost {
		return simulatedLabHost{world.Host(name, addresses), name}
	}
}

type simulatedLabHost struct {
	*simulated.Host
	name string
}

func (h simulatedLabHost) Bare(config baresim.Config) *baresim.Machine {
	config.Host = h.Host
	return baresim.New(config)
}

func (h simulatedLabHost) RunAgent(ctx context.Context, settings lab.AgentSettings) error {
	return agent.Run(ctx, agent.Config{
		Servers: settings.Servers, Token: settings.Token, Name: h.name, DataDir: settings.DataDir,
		OS: h.Host, Dial: settings.Dial, Log: settings.Log, Crowded: true,
	})
}

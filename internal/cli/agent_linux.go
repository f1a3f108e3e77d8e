package cli

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/agent/hostos/linux"
	"github.com/muster/muster/internal/agent/selfupgrade"
	"github.com/muster/muster/internal/agent/supervisor"
	"github.com/muster/muster/internal/protocol"
)

func newHostOS(config agent.Config, imageDir string, nodeCIDR netip.Prefix) (hostos.OS, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("the agent runs containers and sets up networks, so it needs root; run it with sudo")
	}
	return linux.New(linux.Options{
		DataDir: config.DataDir, ImageDir: imageDir, NodeCIDR: nodeCIDR, Log: config.Log, Services: true,
		Managers: slices.Concat(config.Servers, agent.Servers(config.DataDir)),
	})
}

func runAgent(ctx context.Context, config agent.Config) (err error) {
	// Not every agent is started by a unit that says so.
	supervisor.Protect(os.Getpid())
	if config.Binary, err = selfupgrade.Open(filepath.Join(config.DataDir, agent.UpgradeDir), config.Log); err != nil {
		return err
	}
	return agent.Run(ctx, config)
}

func rescueKubeconfig(ctx context.Context, dataDir string, node *protocol.Node, ttl time.Duration) ([]byte, error) {
	host, err := linux.New(linux.Options{DataDir: dataDir})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return host.Rescue(ctx, node, ttl)
}

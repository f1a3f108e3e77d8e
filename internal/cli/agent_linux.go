package cli

import (
	"errors"
	"net/netip"
	"os"
	"slices"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/agent/hostos/linux"
)

func newHostOS(config agent.Config, imageDir string, nodeCIDR netip.Prefix) (hostos.OS, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("the agent runs containers and sets up networks, so it needs root; run it with sudo")
	}
	return linux.New(linux.Options{
		DataDir: config.DataDir, ImageDir: imageDir, NodeCIDR: nodeCIDR, Log: config.Log,
		Managers: slices.Concat(config.Servers, agent.Servers(config.DataDir)),
	})
}

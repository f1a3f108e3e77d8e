//go:build !linux

package cli

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/protocol"
)

func newHostOS(agent.Config, string, netip.Prefix) (hostos.OS, error) {
	return nil, errors.New("the agent runs only on Linux")
}

var runAgent = agent.Run

func rescueKubeconfig(context.Context, string, *protocol.Node, time.Duration) ([]byte, error) {
	return nil, errors.New("hosts run only Linux; run the command on one of the cluster's control-plane hosts")
}

//go:build !linux

package cli

import (
	"errors"
	"net/netip"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/agent/hostos"
)

func newHostOS(agent.Config, string, netip.Prefix) (hostos.OS, error) {
	return nil, errors.New("the agent runs only on Linux")
}

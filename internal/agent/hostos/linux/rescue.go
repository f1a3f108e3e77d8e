//go:build linux

package linux

import (
	"context"
	"time"

	"github.com/muster/muster/internal/agent/trust"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// Rescue is trust.Rescue with this host's files.
func (h *Host) Rescue(ctx context.Context, node *protocol.Node, ttl time.Duration) ([]byte, error) {
	return trust.Rescue(ctx, kubeconf.Config{Node: node, Host: kubeconf.Host{Dir: h.nodeDir()}}, ttl)
}

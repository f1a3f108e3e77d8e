//go:build linux

package linux

import (
	"context"
	"net/netip"

	"github.com/muster/muster/internal/agent/supervisor"
	"github.com/muster/muster/internal/network/podnet"
)

// WatchNetwork implements hostos.NetworkWatcher.
func (h *Host) WatchNetwork(ctx context.Context, own []netip.Prefix, tell func(podnet.Disturbance)) error {
	return supervisor.Together(ctx,
		func(ctx context.Context) error { podnet.WatchTables(ctx, tell); return nil },
		func(ctx context.Context) error { podnet.WatchRoutes(ctx, own, tell); return nil })
}

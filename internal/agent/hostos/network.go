package hostos

import (
	"context"
	"net/netip"

	"github.com/muster/muster/internal/network/podnet"
)

// NetworkWatcher is an OS whose network other software may disturb.
type NetworkWatcher interface {
	// WatchNetwork tells of each disturbance until ctx ends. own are the host's addresses.
	WatchNetwork(ctx context.Context, own []netip.Prefix, tell func(podnet.Disturbance)) error
}

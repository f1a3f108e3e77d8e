package gateway

import (
	"context"
	"net/http"

	"github.com/muster/muster/internal/gateway/resident"
	"github.com/muster/muster/internal/protocol"
)

// forwardingPath is where a gateway says whether clients may be drawn to it.
const forwardingPath = "/forwarding"

// Probe returns nil if this host's gateway forwards as c says, and the floating address is where it may stay.
func (c Config) Probe(ctx context.Context) error { return c.probe(ctx, http.DefaultClient) }

func (c Config) probe(ctx context.Context, client *http.Client) error {
	return resident.Probe(ctx, client, protocol.GatewayHealthPort, c.encode())
}

// Forwards returns nil if this host's gateway has its rules in the kernel, and knows where the ports lead. It needs no API server for that.
func Forwards(ctx context.Context) error {
	_, err := resident.Ask(ctx, http.DefaultClient, protocol.GatewayHealthPort, forwardingPath)
	return err
}

package client

import (
	"context"
	"net/http"

	"github.com/muster/muster/api"
)

// Power has a host's BMC carry out an action, and returns once the BMC reports the outcome.
func (c *Client) Power(ctx context.Context, host string, action api.PowerAction) (api.PowerResult, error) {
	return post[api.PowerResult](ctx, c.action(http.MethodPost, "hosts", host, "power"), api.PowerRequest{Action: action})
}

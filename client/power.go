package client

import (
	"context"
	"net/http"

	"github.com/muster/muster/api"
)

// Power has a host's BMC carry out an action, and returns once the BMC reports the outcome.
// It fails with a conflict if the action would cost a cluster its quorum.
func (c *Client) Power(ctx context.Context, host string, action api.PowerAction) (api.PowerResult, error) {
	return c.OrderPower(ctx, host, api.PowerRequest{Action: action})
}

// OrderPower is Power for a request that may be forced.
func (c *Client) OrderPower(ctx context.Context, host string, request api.PowerRequest) (api.PowerResult, error) {
	return post[api.PowerResult](ctx, c.action(http.MethodPost, "hosts", host, "power"), request)
}

// DrainHost sets a Host's spec.unschedulable and spec.drain, and does not wait. Unlike a write of the Host, it can be forced.
// A tenant's drain changes no spec, and ends with the claim.
func (c *Client) DrainHost(ctx context.Context, host string, request api.DrainRequest) error {
	_, err := post[struct{}](ctx, c.action(http.MethodPost, "hosts", host, "drain"), request)
	return err
}

// UndrainHost ends a tenant's drain. It leaves the Host's spec as it is.
func (c *Client) UndrainHost(ctx context.Context, host string) error {
	return c.action(http.MethodDelete, "hosts", host, "drain").Do(ctx).Error()
}

// CheckOutage fails with a conflict if a cluster would lose its quorum without all these hosts. It changes nothing.
func (c *Client) CheckOutage(ctx context.Context, outage api.Outage, hosts ...string) error {
	_, err := post[struct{}](ctx, c.action(http.MethodPost, "outage-check"), api.OutageCheck{Outage: outage, Hosts: hosts})
	return err
}

package client

import (
	"context"
	"net/http"
	"strconv"

	"github.com/muster/muster/api"
)

// CheckHost has a host's agent run its checks now.
func (c *Client) CheckHost(ctx context.Context, name string) ([]api.HostCheck, error) {
	return decode[[]api.HostCheck](ctx, c.action(http.MethodGet, "hosts", name, "checks"))
}

// HostLogs returns the last lines of the log of a program that a host's agent supervises.
func (c *Client) HostLogs(ctx context.Context, name, program string, lines int) (string, error) {
	return decode[string](ctx, c.action(http.MethodGet, "hosts", name, "logs", program).Param("lines", strconv.Itoa(lines)))
}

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

// ReplaceHost asks for another host in this one's place in its cluster.
func (c *Client) ReplaceHost(ctx context.Context, name string) error {
	return c.action(http.MethodPost, "hosts", name, "replacement").Do(ctx).Error()
}

// CancelReplacement takes back ReplaceHost, as long as no successor has been found.
func (c *Client) CancelReplacement(ctx context.Context, name string) error {
	return c.action(http.MethodDelete, "hosts", name, "replacement").Do(ctx).Error()
}

// RejoinHost takes a host into its cluster again, in place: at the address that it has now, or else with fresh etcd data.
func (c *Client) RejoinHost(ctx context.Context, name string, request api.RejoinRequest) (api.RejoinResult, error) {
	return post[api.RejoinResult](ctx, c.action(http.MethodPost, "hosts", name, "rejoin"), request)
}

// EraseHostVolumes gives up the data of a host that a change is waiting for. The host then leaves its cluster and is wiped.
func (c *Client) EraseHostVolumes(ctx context.Context, name string) error {
	return c.action(http.MethodPost, "hosts", name, "erase-volumes").Do(ctx).Error()
}

// ClearHost gives an administrator's word that nothing of a host's last tenant is left on it, so that it may go to any.
func (c *Client) ClearHost(ctx context.Context, name string) error {
	return c.action(http.MethodPost, "hosts", name, "clear").Do(ctx).Error()
}

// AcceptDiscovered makes a discovered machine the site's.
func (c *Client) AcceptDiscovered(ctx context.Context, name string) error {
	return c.action(http.MethodPost, "hosts", name, "accept").Do(ctx).Error()
}

// InstallHost orders a host installed, and does not wait. The Host's condition Installed follows the work.
func (c *Client) InstallHost(ctx context.Context, name string, request api.InstallRequest) error {
	_, err := post[struct{}](ctx, c.action(http.MethodPost, "hosts", name, "install"), request)
	return err
}

// EraseHost orders every local disk of a host erased, and does not wait.
func (c *Client) EraseHost(ctx context.Context, name string) error {
	return c.action(http.MethodPost, "hosts", name, "erase").Do(ctx).Error()
}

// CancelInstall withdraws InstallHost or EraseHost.
func (c *Client) CancelInstall(ctx context.Context, name string) error {
	return c.action(http.MethodDelete, "hosts", name, "install").Do(ctx).Error()
}

// RevokeHost ends the key of a host's agent. The host keeps its place in its cluster, and can be enrolled again.
func (c *Client) RevokeHost(ctx context.Context, name string) error {
	return c.action(http.MethodPost, "hosts", name, "revoke").Do(ctx).Error()
}

// ForgetHost writes off a host that will not return: it deletes the Host and frees what the host may still be using.
func (c *Client) ForgetHost(ctx context.Context, name string) error {
	return c.action(http.MethodPost, "hosts", name, "forget").Do(ctx).Error()
}

// UpgradeAgents starts to roll binaries, which PutFile has uploaded, through the fleet.
func (c *Client) UpgradeAgents(ctx context.Context, request api.AgentUpgradeRequest) (api.AgentUpgrade, error) {
	return post[api.AgentUpgrade](ctx, c.action(http.MethodPost, "agents", "upgrade"), request)
}

// AgentUpgrade returns how the last upgrade of the agents stands.
func (c *Client) AgentUpgrade(ctx context.Context) (api.AgentUpgrade, error) {
	return decode[api.AgentUpgrade](ctx, c.action(http.MethodGet, "agents", "upgrade"))
}

// CancelAgentUpgrade gives no further host the order.
func (c *Client) CancelAgentUpgrade(ctx context.Context) (api.AgentUpgrade, error) {
	return decode[api.AgentUpgrade](ctx, c.action(http.MethodDelete, "agents", "upgrade"))
}

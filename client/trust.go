package client

import (
	"context"
	"net/http"

	"github.com/muster/muster/api"
)

// Kubeconfigs lists those that were issued for a cluster and have not expired.
func (c *Client) Kubeconfigs(ctx context.Context, namespace, name string) (api.Kubeconfigs, error) {
	return decode[api.Kubeconfigs](ctx, c.action(http.MethodGet, "namespaces", namespace, "clusters", name, "kubeconfigs"))
}

// RevokeKubeconfigs returns those that it picked. They are refused everywhere once Kubeconfigs lists no host as unconfirmed.
func (c *Client) RevokeKubeconfigs(ctx context.Context, namespace, name string, request api.RevokeRequest) (api.Kubeconfigs, error) {
	return post[api.Kubeconfigs](ctx, c.action(http.MethodPost, "namespaces", namespace, "clusters", name, "revoke"), request)
}

// RotateAuthority starts to replace a cluster's CAs, and returns what status.certificates.authority will say.
// The condition AuthorityRotated tells the rest.
func (c *Client) RotateAuthority(ctx context.Context, namespace, name string, request api.RotateRequest) (string, error) {
	return post[string](ctx, c.action(http.MethodPost, "namespaces", namespace, "clusters", name, "rotate"), request)
}

// ExportKeys returns a cluster's CAs and keys. Only an administrator may, and the cluster's events say who did.
func (c *Client) ExportKeys(ctx context.Context, namespace, name string) (api.ClusterKeys, error) {
	return decode[api.ClusterKeys](ctx, c.action(http.MethodPost, "namespaces", namespace, "clusters", name, "keys"))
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

package client

import (
	"context"
	"net/http"

	"github.com/muster/muster/api"
)

// SiteCA returns the site's CA, and what its rotation waits for.
func (c *Client) SiteCA(ctx context.Context) (api.SiteCA, error) {
	return decode[api.SiteCA](ctx, c.action(http.MethodGet, "site", "ca"))
}

// RotateSiteCA starts to replace the site's CA, unless that is under way.
func (c *Client) RotateSiteCA(ctx context.Context, request api.SiteRotationRequest) (api.SiteRotation, error) {
	return post[api.SiteRotation](ctx, c.action(http.MethodPost, "site", "ca", "rotate"), request)
}

// FinishSiteCA lets the rotation end the previous CA's certificates: once it waits for nothing else or, with force, now.
func (c *Client) FinishSiteCA(ctx context.Context, force bool) error {
	_, err := post[struct{}](ctx, c.action(http.MethodPost, "site", "ca", "finish"), api.SiteRotationRequest{Force: force})
	return err
}

// RevokeAdminCertificates ends every administrator's certificate that has been issued, the caller's included.
func (c *Client) RevokeAdminCertificates(ctx context.Context, request api.SiteRotationRequest) (api.SiteRotation, error) {
	return post[api.SiteRotation](ctx, c.action(http.MethodPost, "site", "admins", "revoke"), request)
}

// RevokeEnvoyCertificates ends every certificate that has been issued for xDS.
func (c *Client) RevokeEnvoyCertificates(ctx context.Context) error {
	return c.action(http.MethodPost, "site", "envoys", "revoke").Do(ctx).Error()
}

// RevokeHost ends the key of a host's agent. The host keeps its place in its cluster, and can be enrolled again.
func (c *Client) RevokeHost(ctx context.Context, name string) error {
	return c.action(http.MethodPost, "hosts", name, "revoke").Do(ctx).Error()
}

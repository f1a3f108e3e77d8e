package client

import (
	"context"
	"io"
	"net/http"

	"github.com/muster/muster/api"
)

// Backup returns a backup of the site's store. The caller must close it.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	return c.action(http.MethodGet, "backup").Stream(ctx)
}

// ReviewRestore returns how a restored site differs from what its hosts hold.
func (c *Client) ReviewRestore(ctx context.Context) (api.Review, error) {
	return decode[api.Review](ctx, c.action(http.MethodGet, "restore"))
}

// ResumeRestore ends a restored site's freeze. What still differs stays held.
func (c *Client) ResumeRestore(ctx context.Context) (api.Review, error) {
	return decode[api.Review](ctx, c.action(http.MethodPost, "restore", "resume"))
}

// AcceptCluster takes a changed cluster's hosts into the store, and lets them have the store's plans.
func (c *Client) AcceptCluster(ctx context.Context, namespace, name string) error {
	return c.action(http.MethodPost, "restore", "namespaces", namespace, "clusters", name).Do(ctx).Error()
}

// AcceptHost gives the operator's word that a host which has not reported holds nothing but what the store says.
func (c *Client) AcceptHost(ctx context.Context, name string) error {
	return c.action(http.MethodPost, "restore", "hosts", name).Do(ctx).Error()
}

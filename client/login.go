package client

import (
	"context"
	"net/http"

	"github.com/muster/muster/api"
)

// Login says how to sign in. It needs no credentials.
func (c *Client) Login(ctx context.Context) (api.Login, error) {
	return decode[api.Login](ctx, c.action(http.MethodGet, "login"))
}

// PersonalCredential has a tenant cluster's CA sign the caller's key in the caller's own name and groups.
func (c *Client) PersonalCredential(ctx context.Context, namespace, name string, request api.PersonalRequest) (api.Credential, error) {
	return post[api.Credential](ctx, c.action(http.MethodPost, "namespaces", namespace, "clusters", name, "login"), request)
}

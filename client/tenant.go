package client

import (
	"context"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
)

// CreateToken makes a token: by default, one that agents join with.
func (c *Client) CreateToken(ctx context.Context, request api.TokenRequest) (api.Token, error) {
	return post[api.Token](ctx, c.action(http.MethodPost, "tokens"), request)
}

// Tokens lists the tokens that work or are suspended, without their secrets.
func (c *Client) Tokens(ctx context.Context) ([]api.Token, error) {
	return decode[[]api.Token](ctx, c.action(http.MethodGet, "tokens"))
}

// RevokeToken ends the token with this ID at once, and every request that is open under it.
func (c *Client) RevokeToken(ctx context.Context, id string) error {
	return c.action(http.MethodDelete, "tokens", id).Do(ctx).Error()
}

// ConfirmTokens lets suspended tokens and logins work again, and returns their IDs.
func (c *Client) ConfirmTokens(ctx context.Context, request api.Confirmation) ([]string, error) {
	return post[[]string](ctx, c.action(http.MethodPost, "tokens", "confirm"), request)
}

// Offboard ends a namespace's Tenant, and has the managers destroy all that the namespace holds. It does not wait.
func (c *Client) Offboard(ctx context.Context, namespace string, request api.OffboardRequest) (api.Offboarding, error) {
	return post[api.Offboarding](ctx, c.action(http.MethodPost, "namespaces", namespace, "offboarding"), request)
}

// Offboarding says what a namespace holds, and what its offboarding waits for.
func (c *Client) Offboarding(ctx context.Context, namespace string) (api.Offboarding, error) {
	return decode[api.Offboarding](ctx, c.action(http.MethodGet, "namespaces", namespace, "offboarding"))
}

// VisibleNamespaces returns the namespaces to list in, so as to see all that the caller may: a tenant's own, or for an
// administrator only metav1.NamespaceAll. A tenant's namespace that holds nothing is left out.
func (c *Client) VisibleNamespaces(ctx context.Context) ([]string, error) {
	_, err := c.Clusters(metav1.NamespaceAll).List(ctx, metav1.ListOptions{Limit: 1})
	if err == nil {
		return []string{metav1.NamespaceAll}, nil
	} else if !apierrors.IsForbidden(err) {
		return nil, err
	}
	return c.NamespaceNames(ctx)
}

// NamespaceNames lists the namespaces that the caller may see.
func (c *Client) NamespaceNames(ctx context.Context) ([]string, error) {
	list, err := c.core.Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, namespace := range list.Items {
		names = append(names, namespace.Name)
	}
	return names, nil
}

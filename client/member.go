package client

import (
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
)

// StoreMember is a manager's part in the embedded store.
type StoreMember struct {
	// Name is empty until the member has started once.
	Name    string `json:"name"`
	Address string `json:"address"`
	Votes   bool   `json:"votes"`
	Healthy bool   `json:"healthy"`
}

// CreateManagerToken makes a token that managers join with.
func (c *Client) CreateManagerToken(ctx context.Context, ttl metav1.Duration) (api.Token, error) {
	return post[api.Token](ctx, c.action(http.MethodPost, "members", "tokens"), api.TokenRequest{TTL: ttl})
}

// StoreMembers lists the members of the embedded store.
func (c *Client) StoreMembers(ctx context.Context) ([]StoreMember, error) {
	return decode[[]StoreMember](ctx, c.action(http.MethodGet, "members"))
}

// RemoveStoreMember takes the member with this name or address out of the embedded store, and returns those that are left.
func (c *Client) RemoveStoreMember(ctx context.Context, name string) ([]StoreMember, error) {
	return decode[[]StoreMember](ctx, c.action(http.MethodDelete, "members").Param("name", name))
}

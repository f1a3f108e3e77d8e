package client

import (
	"context"
	"net/http"

	"github.com/muster/muster/api"
)

// RotateEncryptionKey starts to replace the site's encryption key, unless that is under way. EncryptionKey tells the rest.
func (c *Client) RotateEncryptionKey(ctx context.Context, request api.EncryptionKeyRequest) (api.EncryptionKeyStatus, error) {
	return post[api.EncryptionKeyStatus](ctx, c.action(http.MethodPost, "encryption-key"), request)
}

// EncryptionKey says which encryption key the site uses, and what its replacement waits for.
func (c *Client) EncryptionKey(ctx context.Context) (api.EncryptionKeyStatus, error) {
	return decode[api.EncryptionKeyStatus](ctx, c.action(http.MethodGet, "encryption-key"))
}

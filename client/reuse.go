package client

import (
	"context"
	"net/http"
)

// ClearHost gives an administrator's word that nothing of a host's last tenant is left on it, so that it may go to any.
func (c *Client) ClearHost(ctx context.Context, name string) error {
	return c.action(http.MethodPost, "hosts", name, "clear").Do(ctx).Error()
}

package client

import (
	"context"
	"net/http"

	"github.com/muster/muster/api"
)

// Plan says what each cluster would get, on what the earlier ones leave, or why it would wait. It claims nothing.
func (c *Client) Plan(ctx context.Context, clusters ...*api.Cluster) ([]api.Plan, error) {
	return post[[]api.Plan](ctx, c.action(http.MethodPost, "plan"), api.PlanRequest{Clusters: clusters})
}

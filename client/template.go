package client

import (
	"context"
	"net/http"

	"github.com/muster/muster/api"
)

// Schedule says where a template's rollout stands, and what is to come.
func (c *Client) Schedule(ctx context.Context, template string) (api.Schedule, error) {
	return decode[api.Schedule](ctx, c.action(http.MethodGet, "clustertemplates", template, "rollout"))
}

// ScheduleOf says how a template would roll out if it were applied.
func (c *Client) ScheduleOf(ctx context.Context, proposed *api.ClusterTemplate) (api.Schedule, error) {
	return post[api.Schedule](ctx, c.action(http.MethodPost, "clustertemplates", proposed.Name, "schedule"), proposed)
}

// SteerRollout pauses, resumes or undoes a template's rollout, and returns the schedule that follows.
func (c *Client) SteerRollout(ctx context.Context, template string, order api.RolloutOrder) (api.Schedule, error) {
	return post[api.Schedule](ctx, c.action(http.MethodPost, "clustertemplates", template, "rollout"), order)
}

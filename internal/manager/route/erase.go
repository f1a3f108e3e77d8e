package route

import (
	"context"
	"net/http"

	"github.com/muster/muster/api"
)

type eraseOrderKey struct{}

// WithEraseOrder carries a request's api.EraseVolumesParameter to those who see only its context.
func WithEraseOrder(ctx context.Context, r *http.Request) context.Context {
	return context.WithValue(ctx, eraseOrderKey{}, r.URL.Query().Get(api.EraseVolumesParameter))
}

// EraseOrder is empty for a request that gives up no data.
func EraseOrder(ctx context.Context) string {
	order, _ := ctx.Value(eraseOrderKey{}).(string)
	return order
}

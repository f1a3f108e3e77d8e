package client

import (
	"context"
	"net/http"

	"github.com/muster/muster/api"
)

type eraseKey struct{}

// ErasingVolumes returns a context in which the deletion of a Cluster, a change to one, or ReplaceHost gives up the data on the hosts
// that it sends away. scope is api.EraseAllGroups, a group's name, or from api.EraseOnly.
func ErasingVolumes(ctx context.Context, scope string) context.Context {
	return context.WithValue(ctx, eraseKey{}, scope)
}

// eraseCarrier puts the order of ErasingVolumes into a request.
type eraseCarrier struct{ next http.RoundTripper }

func (c eraseCarrier) RoundTrip(r *http.Request) (*http.Response, error) {
	if scope, _ := r.Context().Value(eraseKey{}).(string); scope != "" && r.Method != http.MethodGet {
		r = r.Clone(r.Context())
		query := r.URL.Query()
		query.Set(api.EraseVolumesParameter, scope)
		r.URL.RawQuery = query.Encode()
	}
	return c.next.RoundTrip(r)
}

// WrappedRoundTripper lets client-go reach the transport below, as to close its idle connections.
func (c eraseCarrier) WrappedRoundTripper() http.RoundTripper { return c.next }

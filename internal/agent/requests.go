package agent

import (
	"context"
	"net/http"

	"github.com/muster/muster/internal/protocol"
)

// SignRequest implements hostos.Manager.
func (m *managerLink) SignRequest(ctx context.Context, request protocol.ApprovedRequest) (protocol.SignedRequest, error) {
	return exchange[protocol.SignedRequest](ctx, m, http.MethodPost, protocol.RequestsPath, request)
}

package auth

import (
	"context"
	"crypto/subtle"
	"net/http"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/protocol"
)

// anyManager is what a manager's token is bound to. No host can have this name, so the token enrols none.
const anyManager = "(manager)"

// CreateManagerToken makes a token that any number of managers can join with. It is worth the whole site.
func (s *Site) CreateManagerToken(ctx context.Context, ttl time.Duration) (api.Token, error) {
	return s.CreateToken(ctx, anyManager, ttl)
}

// CheckManagerToken accepts only what CreateManagerToken has made.
func (s *Site) CheckManagerToken(ctx context.Context, text string) error {
	refusal := route.Errorf(http.StatusUnauthorized, "the token is unknown, has expired or is not a manager's; make one with `muster member token`")
	token, err := protocol.ParseToken(text)
	if err != nil {
		return refusal
	}
	view, err := s.records.Sync(ctx)
	if err != nil {
		return err
	}
	stored := record.Tokens.Get(view, token.ID)
	if stored == nil || subtle.ConstantTimeCompare([]byte(stored.SecretHash), []byte(hashSecret(token.Secret))) != 1 ||
		stored.Host != anyManager || time.Now().After(stored.Expires.Time) {
		return refusal
	}
	return nil
}

package auth

import (
	"cmp"
	"context"
	"crypto/subtle"
	"net/http"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
)

// accessTokenPrefix starts the tokens of administrators and tenants. The ID, a dot and the secret follow.
const accessTokenPrefix = "muster1api."

func holderOf(view store.View, text string) *Caller {
	id, secret, _ := strings.Cut(strings.TrimPrefix(text, accessTokenPrefix), ".")
	token := record.Tokens.Get(view, id)
	if token == nil || subtle.ConstantTimeCompare([]byte(token.SecretHash), []byte(hashSecret(secret))) != 1 ||
		!time.Now().Before(token.Expires.Time) || (token.Role != api.RoleAdmin && token.Role != api.RoleTenant) {
		return stranger("the token is unknown, has expired or was revoked; ask an administrator for another from `muster token create`")
	}
	caller := &Caller{Name: "token:" + id, Role: token.Role, expires: token.Expires.Time}
	caller.withdrawn = func(view store.View) bool { return record.Tokens.Get(view, id) == nil }
	if token.Role == api.RoleTenant {
		caller.Namespaces = []string{token.Namespace}
	}
	return caller
}

// Tokens describes the tokens that still work, in the order of their IDs.
func (s *Site) Tokens(ctx context.Context) ([]api.Token, error) {
	view, err := s.records.Sync(ctx)
	if err != nil {
		return nil, err
	}
	tokens := []api.Token{}
	for token := range record.Tokens.All(view) {
		if time.Now().Before(token.Expires.Time) {
			tokens = append(tokens, describeToken(token))
		}
	}
	return tokens, nil
}

func describeToken(token *record.Token) api.Token {
	return api.Token{
		ID: token.Name, Role: cmp.Or(token.Role, api.RoleAgent), Namespace: token.Namespace, Host: token.Host,
		Description: token.Description, CreatedBy: token.CreatedBy, Expires: token.Expires,
	}
}

// RevokeToken ends a token, and the requests that are open under it on every manager. Hosts that it enrolled stay enrolled.
func (s *Site) RevokeToken(ctx context.Context, id string) error {
	return s.records.Update(ctx, func(tx *store.Tx) error {
		if record.Tokens.Get(tx, id) == nil {
			return route.Errorf(http.StatusNotFound, "there is no token with the ID %.16q; `muster token list` shows the IDs", id)
		}
		record.Tokens.Delete(tx, id)
		return nil
	})
}

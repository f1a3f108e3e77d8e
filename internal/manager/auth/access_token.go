package auth

import (
	"cmp"
	"context"
	"crypto/subtle"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
)

// accessTokenPrefix starts the tokens of administrators, tenants and viewers. The ID, a dot and the secret follow.
const accessTokenPrefix = "muster1api."

func holderOf(view store.View, text string) *Caller {
	id, secret, _ := strings.Cut(strings.TrimPrefix(text, accessTokenPrefix), ".")
	token := record.Tokens.Get(view, id)
	switch {
	case !matches(token, secret) || !time.Now().Before(token.Expires.Time) ||
		!slices.Contains([]api.Role{api.RoleAdmin, api.RoleTenant, api.RoleViewer}, token.Role):
		return stranger("the token is unknown, has expired or was revoked; ask an administrator for another from `muster token create`")
	case token.IsOrphaned(view):
		return stranger("the token ended when its Tenant %q was deleted; ask an administrator for another", token.Namespace)
	case token.IsSuspended():
		return &Caller{refusal: suspended(token)}
	}
	caller := &Caller{Name: "token:" + id, Role: token.Role, expires: token.Expires.Time}
	caller.withdrawn = func(view store.View) bool {
		now := record.Tokens.Get(view, id)
		return now == nil || now.IsSuspended() || now.IsOrphaned(view)
	}
	switch {
	case token.Role == api.RoleTenant:
		caller.Namespaces = []string{token.Namespace}
	case token.Role == api.RoleViewer && token.Namespace != "":
		caller.Viewed = []string{token.Namespace}
	case token.Role == api.RoleViewer:
		caller.ViewsSite = true
	}
	return caller
}

// matches reports whether a secret is that of a token, which may be nil or suspended.
func matches(token *record.Token, secret string) bool {
	return token != nil && subtle.ConstantTimeCompare([]byte(cmp.Or(token.SecretHash, token.SuspendedHash)), []byte(hashSecret(secret))) == 1
}

// Tokens describes the tokens that work or are suspended, in the order of their IDs, and then the logins that are suspended.
func (s *Site) Tokens(ctx context.Context) ([]api.Token, error) {
	view, err := s.records.Sync(ctx)
	if err != nil {
		return nil, err
	}
	tokens := []api.Token{}
	for _, token := range record.LiveTokens(view) {
		tokens = append(tokens, describeToken(token))
	}
	return append(tokens, s.login.suspended(view)...), nil
}

func describeToken(token *record.Token) api.Token {
	return api.Token{
		ID: token.Name, Role: cmp.Or(token.Role, api.RoleAgent), Namespace: token.Namespace, Host: token.Host,
		Description: token.Description, CreatedBy: token.CreatedBy, Expires: token.Expires, Suspended: token.IsSuspended(),
	}
}

// RevokeToken ends a token, and the requests that are open under it on every manager. Hosts that it enrolled stay enrolled.
func (s *Site) RevokeToken(ctx context.Context, id string) error {
	if namespace, ok := strings.CutPrefix(id, api.LoginsPrefix); ok {
		return route.Errorf(http.StatusBadRequest, "the OIDC logins of %.63q end with its Tenant, or when their group leaves the managers' flags", namespace)
	}
	return s.records.Update(ctx, func(tx *store.Tx) error {
		if record.Tokens.Get(tx, id) == nil {
			return noToken(id)
		}
		record.Tokens.Delete(tx, id)
		return nil
	})
}

func noToken(id string) error {
	return route.Errorf(http.StatusNotFound, "there is no token with the ID %.16q; `muster token list` shows the IDs", id)
}

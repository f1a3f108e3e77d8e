package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// CreateToken makes a join token. With a host's name, it enrols only that host, and only once.
func (s *Site) CreateToken(ctx context.Context, host string, ttl time.Duration) (api.Token, error) {
	return s.IssueToken(ctx, api.TokenRequest{Role: api.RoleAgent, Host: host, TTL: metav1.Duration{Duration: ttl}})
}

// IssueToken makes a token of any role, from a request that is valid and complete.
func (s *Site) IssueToken(ctx context.Context, request api.TokenRequest) (api.Token, error) {
	id, secret := strings.ToLower(rand.Text()[:8]), strings.ToLower(rand.Text()[:26])
	stored := &record.Token{
		ObjectMeta: metav1.ObjectMeta{Name: id}, SecretHash: hashSecret(secret),
		Namespace: request.Namespace, Host: request.Host, Description: request.Description, CreatedBy: CallerOf(ctx).Name,
		// The store keeps whole seconds; rounding up keeps a short-lived token from being born expired.
		Expires: metav1.NewTime(time.Now().Add(request.TTL.Duration + time.Second).Truncate(time.Second)),
	}
	text := protocol.Token{ID: id, Secret: secret, Authority: s.pin()}.Text()
	if request.Role != api.RoleAgent {
		stored.Role, text = request.Role, accessTokenPrefix+id+"."+secret
	}
	token := describeToken(stored)
	token.Token = text
	route.SetSubject(ctx, "token:"+id)
	return token, s.records.Update(ctx, func(tx *store.Tx) error {
		if err := record.AwaitsFormat(tx, record.TenancyFormat); err != nil && request.Role == api.RoleViewer {
			return route.Errorf(http.StatusConflict, "a viewer's token cannot be made yet: %v", err)
		}
		bound := *stored
		if bound.Namespace != "" {
			tenant := record.ActiveTenant(tx, bound.Namespace)
			if tenant == nil {
				return noTenant(tx, bound.Namespace)
			}
			bound.Tenant = tenant.UID
		}
		return record.Tokens.Put(tx, &bound)
	})
}

// PutJoinToken stores a token that enrols one host, once.
func PutJoinToken(tx *store.Tx, token protocol.Token, host string, ttl time.Duration) error {
	return record.Tokens.Put(tx, &record.Token{
		ObjectMeta: metav1.ObjectMeta{Name: token.ID}, SecretHash: hashSecret(token.Secret), Host: host, Description: "for its installer",
		Expires: metav1.NewTime(time.Now().Add(ttl).Truncate(time.Second)),
	})
}

func noTenant(view store.View, namespace string) error {
	return route.Errorf(http.StatusConflict, "namespace %q has no Tenant, so its token would open nothing.%s To make one, run "+
		"`echo '{apiVersion: muster.dev/v1, kind: Tenant, metadata: {name: %[1]s}}' | muster apply -f -`", namespace, record.SuggestTenant(view, namespace))
}

// SpendToken checks a token in the transaction that enrols a host with a key, and reports whether it was bound to that host.
func SpendToken(tx *store.Tx, text, host, key string, now time.Time) (bound bool, err error) {
	refuse := func(why string) (bool, error) {
		return false, route.Errorf(http.StatusUnauthorized, "the join token %s; make another with `muster token create`", why)
	}
	token, err := protocol.ParseToken(text)
	if err != nil {
		return refuse("is malformed")
	}
	stored := record.Tokens.Get(tx, token.ID)
	switch {
	case !matches(stored, token.Secret) || stored.Role != "":
		return refuse("is unknown or has expired")
	case now.After(stored.Expires.Time):
		return refuse("has expired")
	case stored.IsSuspended():
		return false, suspended(stored)
	case stored.Host == "":
		return false, nil
	case stored.Host != host:
		return refuse("is for host " + stored.Host + ", not " + host)
	case stored.UsedBy != "" && stored.UsedBy != key:
		return refuse("has been used")
	}
	spent := *stored
	spent.UsedBy = key
	return true, record.Tokens.Put(tx, &spent)
}

func hashSecret(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

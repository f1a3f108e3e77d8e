package auth

import (
	"context"
	"crypto/rand"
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

const managerRole api.Role = "manager"

// CreateManagerToken makes a token that any number of managers can join with. It is worth the whole site.
func (s *Site) CreateManagerToken(ctx context.Context, ttl time.Duration) (api.Token, error) {
	token := protocol.Token{
		ID: strings.ToLower(rand.Text()[:8]), Secret: strings.ToLower(rand.Text()[:26]), Authority: s.pin(),
	}
	route.SetSubject(ctx, "token:"+token.ID)
	expires := metav1.NewTime(time.Now().Add(ttl + time.Second).Truncate(time.Second))
	err := s.records.Update(ctx, func(tx *store.Tx) error {
		return record.Tokens.Put(tx, &record.Token{
			ObjectMeta: metav1.ObjectMeta{Name: token.ID},
			SecretHash: hashSecret(token.Secret), Expires: expires, Role: managerRole, CreatedBy: CallerOf(ctx).Name,
		})
	})
	return api.Token{ID: token.ID, Role: managerRole, Token: token.Text(), Expires: expires}, err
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
	if !matches(stored, token.Secret) || stored.Role != managerRole || time.Now().After(stored.Expires.Time) {
		return refusal
	}
	if stored.IsSuspended() {
		return suspended(stored)
	}
	return nil
}

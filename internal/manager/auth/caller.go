package auth

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
)

// confirmTimeout is how long a request with a token waits for the store, before it is judged by what this manager knows.
const confirmTimeout = 3 * time.Second

// Caller is who made a request. A stranger has no Name.
type Caller struct {
	// Name is a certificate's common name, token:ID or oidc:USER.
	Name string
	// Role is empty for strangers, for logins whose groups map to nothing, and for managers and proxies.
	Role api.Role
	// Namespaces are those that a tenant owns.
	Namespaces []string
	// Viewed are namespaces that the caller only reads, and ViewsSite stands for all. A login may be a tenant as well.
	Viewed    []string
	ViewsSite bool

	// Memberships are the groups that the issuer gives a login.
	Memberships []string
	// groups are a certificate's. Nothing that a token or an issuer says gets here.
	groups []string
	// withdrawn is nil for a credential that only expires.
	withdrawn func(store.View) bool
	expires   time.Time
	// judge, if set, says who the same credential is in another state of the store.
	judge func(store.View) *Caller
	// refusal says why a stranger is one.
	refusal error
}

func stranger(format string, args ...any) *Caller {
	return &Caller{refusal: route.Errorf(http.StatusUnauthorized, "Unauthorized: "+format, args...)}
}

type callerKey struct{}

// WithCaller returns a context for a request of this caller's.
func WithCaller(ctx context.Context, caller *Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerOf returns who made the request that ctx belongs to. Outside a request, that is a stranger.
func CallerOf(ctx context.Context) *Caller {
	if caller, ok := ctx.Value(callerKey{}).(*Caller); ok {
		return caller
	}
	return stranger("the request was not identified")
}

// IsMachine reports whether the caller is a manager or a proxy: it has a certificate of the site, and none of the roles.
func (c *Caller) IsMachine() bool { return c.Role == "" && len(c.groups) > 0 }

// Owns reports whether the caller may change a namespace and have its secrets.
func (c *Caller) Owns(namespace string) bool {
	return c.Role == api.RoleAdmin || c.Role == api.RoleTenant && slices.Contains(c.Namespaces, namespace)
}

// Sees reports whether the caller may read a namespace, secrets apart.
func (c *Caller) Sees(namespace string) bool {
	return c.Owns(namespace) || c.ViewsSite || slices.Contains(c.Viewed, namespace)
}

// Begins reports whether a change made one of the caller's Tenants. What came before it was an earlier Tenant's.
func (c *Caller) Begins(change store.Change) bool {
	if change.Kind != record.Tenants.Kind || change.After == nil || change.Before != nil && change.Before.GetUID() == change.After.GetUID() {
		return false
	}
	return slices.Contains(c.Namespaces, change.Key) || slices.Contains(c.Viewed, change.Key)
}

// Revoked reports whether the token or the certificate that the caller came with has been withdrawn.
func (c *Caller) Revoked(view store.View) bool {
	return c.withdrawn != nil && c.withdrawn(view)
}

func (c *Caller) info() user.Info { return &user.DefaultInfo{Name: c.Name, Groups: c.groups} }

// Describe says who the caller is, for the caller to read.
func (c *Caller) Describe() authenticationv1.UserInfo {
	info := authenticationv1.UserInfo{Username: c.Name, Groups: slices.Concat(c.groups, c.Memberships), Extra: map[string]authenticationv1.ExtraValue{api.ExtraRole: {string(c.Role)}}}
	if len(c.Namespaces) > 0 {
		info.Extra[api.ExtraOwns] = c.Namespaces
	}
	if c.ViewsSite {
		info.Extra[api.ExtraViews] = []string{"*"}
	} else if len(c.Viewed) > 0 {
		info.Extra[api.ExtraViews] = c.Viewed
	}
	return info
}

// IsPerson reports whether the caller has signed in at the site's issuer.
func (c *Caller) IsPerson() bool {
	return strings.HasPrefix(c.Name, api.LoginsPrefix) && len(c.groups) == 0
}

// Identify says who is calling, without asking the store. As in Kubernetes, a valid certificate counts before a token.
func (s *Site) Identify(r *http.Request) *Caller {
	caller, err := s.bearerOfCertificate(r)
	if caller != nil {
		return caller
	}
	switch bearer := bearerOf(r); {
	case strings.HasPrefix(bearer, accessTokenPrefix):
		return s.judged(func(view store.View) *Caller { return holderOf(view, bearer) })
	case bearer != "" && s.login != nil:
		user, refused := s.login.identify(r.Context(), bearer)
		if refused != nil {
			return refused
		}
		return s.judged(func(view store.View) *Caller { return s.login.rightsOf(view, user) })
	case bearer != "":
		return stranger("that is no token for the API; ask an administrator for one")
	case err != nil:
		return stranger("%v", err)
	}
	return stranger("the request has no certificate and no token")
}

func (s *Site) judged(judge func(store.View) *Caller) *Caller {
	caller := judge(s.records.Snapshot())
	caller.judge = judge
	return caller
}

func bearerOf(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// Admit returns a context for the request that has its caller, and ends when the caller's token expires or is revoked.
// A token is first checked at the store's head, since another manager may have made or ended it, or its Tenant, a moment ago.
func (s *Site) Admit(r *http.Request, caller *Caller) (context.Context, context.CancelFunc) {
	if caller.judge != nil {
		ctx, cancel := context.WithTimeout(r.Context(), confirmTimeout)
		view, err := s.records.Sync(ctx)
		cancel()
		if err == nil {
			caller = caller.judge(view)
		} else if caller.refusal != nil {
			caller = &Caller{refusal: route.Errorf(http.StatusServiceUnavailable, "the token cannot be checked, since the store does not answer; try again")}
		}
	}
	caller = s.confirmCertificate(r, caller)
	ctx := WithCaller(r.Context(), caller)
	if caller.withdrawn != nil {
		ctx = store.WithFence(ctx, func(view store.View) bool { return !caller.Revoked(view) })
	}
	if caller.expires.IsZero() {
		return ctx, func() {}
	}
	ctx, cancel := context.WithDeadline(ctx, caller.expires)
	if caller.withdrawn != nil {
		go s.cancelWhenRevoked(ctx, caller, cancel)
	}
	return ctx, cancel
}

func (s *Site) cancelWhenRevoked(ctx context.Context, caller *Caller, cancel context.CancelFunc) {
	defer cancel()
	for now := s.records.Snapshot(); !caller.Revoked(now); now = s.records.Snapshot() {
		select {
		case <-now.Superseded():
			// Without a pause, every commit would wake each open request. Watches and transactions check for themselves.
			time.Sleep(200 * time.Millisecond)
		case <-ctx.Done():
			return
		}
	}
}

package auth

import (
	"context"
	"crypto/x509"
	"net/http"
	"slices"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	x509request "k8s.io/apiserver/pkg/authentication/request/x509"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/pki"
)

type verifier = authenticator.Request

func newVerifier(authority *pki.Authority) verifier {
	options := x509.VerifyOptions{Roots: authority.Pool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	return x509request.New(options, x509request.CommonNameUserConversion)
}

// Authenticator accepts the client certificates that the site's authority has signed.
func (s *Site) Authenticator() authenticator.Request { return s.verifier }

// Authorizer opens the resources to administrators alone.
func (s *Site) Authorizer() authorizer.Authorizer {
	return authorizer.AuthorizerFunc(func(_ context.Context, request authorizer.Attributes) (authorizer.Decision, string, error) {
		if in(request.GetUser(), adminsGroup) {
			return authorizer.DecisionAllow, "", nil
		}
		return authorizer.DecisionDeny, "only administrators may use the API", nil
	})
}

func in(caller user.Info, group string) bool {
	return caller != nil && slices.Contains(caller.GetGroups(), group)
}

func (s *Site) require(r *http.Request, group string) (user.Info, error) {
	response, ok, _ := s.verifier.AuthenticateRequest(r)
	if !ok {
		return nil, route.Errorf(http.StatusUnauthorized, "Unauthorized")
	}
	if !in(response.User, group) {
		return nil, route.Errorf(http.StatusForbidden, "%s is only for %s", r.URL.Path, group)
	}
	return response.User, nil
}

// AdminsOnly guards a handler.
func (s *Site) AdminsOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := s.require(r, adminsGroup); err != nil {
			route.Fail(w, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Agent returns the identity of the enrolled host that is calling.
func (s *Site) Agent(r *http.Request) (*record.Identity, error) {
	caller, err := s.require(r, agentsGroup)
	if err != nil {
		return nil, err
	}
	key := pki.Fingerprint(r.TLS.PeerCertificates[0])
	identity := record.Identities.Get(s.records.Snapshot(), caller.GetName())
	if identity == nil || identity.Key != key {
		// The host may have joined through another manager a moment ago.
		view, err := s.records.Sync(r.Context())
		if err != nil {
			return nil, err
		}
		identity = record.Identities.Get(view, caller.GetName())
	}
	if identity == nil || identity.Key != key {
		return nil, route.Errorf(http.StatusUnauthorized,
			"host %q is no longer enrolled with this key; run `muster host enroll`, or `muster agent join` with a new token", caller.GetName())
	}
	return identity, nil
}

package auth

import (
	"crypto/x509"
	"errors"
	"net/http"
	"slices"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	x509request "k8s.io/apiserver/pkg/authentication/request/x509"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/pki"
)

type verifier = authenticator.Request

func newVerifier(authority *pki.Authority) verifier {
	options := x509.VerifyOptions{Roots: authority.Pool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	return x509request.New(options, x509request.CommonNameUserConversion)
}

// bearerOfCertificate returns nil for a request without a valid certificate, and with it an error if there was an invalid one.
func (s *Site) bearerOfCertificate(r *http.Request) (*Caller, error) {
	response, ok, err := s.verifier.AuthenticateRequest(r)
	if err != nil {
		return nil, errors.New("the client certificate has expired, or is not from this site")
	}
	if !ok {
		return nil, nil
	}
	caller := &Caller{Name: response.User.GetName(), groups: response.User.GetGroups()}
	switch {
	case slices.Contains(caller.groups, adminsGroup):
		caller.Role = api.RoleAdmin
	case slices.Contains(caller.groups, agentsGroup):
		caller.Role = api.RoleAgent
	}
	return caller, nil
}

// pin is the fingerprint by which a join token's holder knows the site.
func (s *Site) pin() string { return pki.Fingerprint(s.authority.Certificate) }

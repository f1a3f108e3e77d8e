package xds

import (
	"cmp"
	"net/http"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/pki"
)

// CredentialPath signs an Envoy's key. It takes an api.CredentialRequest and answers an api.Credential without a server.
const CredentialPath = api.ActionPrefix + "/xds/credential"

// CredentialHandler serves CredentialPath. The caller must guard it.
func CredentialHandler(site *auth.Site) http.Handler {
	return route.JSON(func(r *http.Request, request api.CredentialRequest) (credential api.Credential, err error) {
		key, err := pki.ParsePublicKey(request.PublicKey)
		if err != nil {
			return credential, route.Errorf(http.StatusBadRequest, "publicKey: %v", err)
		}
		if request.TTL.Duration < 0 {
			return credential, route.Errorf(http.StatusBadRequest, "ttl must be positive")
		}
		credential.Certificate, credential.Authority, err = site.XDSCertificate(r, key, cmp.Or(request.TTL.Duration, pki.Year))
		return credential, err
	})
}

package auth

import (
	"net/http"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/pki"
)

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

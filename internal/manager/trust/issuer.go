package trust

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"net/http"
	"slices"

	jose "gopkg.in/go-jose/go-jose.v2"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/pki"
)

// Discovery is what OpenID Connect asks of an issuer that signs nobody in.
type Discovery struct {
	Issuer            string   `json:"issuer"`
	Keys              string   `json:"jwks_uri"`
	ResponseTypes     []string `json:"response_types_supported"`
	SubjectTypes      []string `json:"subject_types_supported"`
	SigningAlgorithms []string `json:"id_token_signing_alg_values_supported"`
}

// published returns the issuer and the keys of the cluster whose UID a request names. Anyone may ask.
func (t Routes) published(r *http.Request) (string, *record.ClusterAuthorities, error) {
	view, uid := t.Store.Snapshot(), r.PathValue("uid")
	if allocation, authorities := record.Allocations.Get(view, uid), record.Authorities.Get(view, uid); allocation != nil && authorities != nil {
		switch cluster := record.ClusterOf(view, allocation); {
		case cluster == nil || cluster.DeletionTimestamp != nil || record.PublishedIssuer(view, cluster) == "":
		case record.Held(view, cluster):
			// The backup may have keys that were withdrawn after it.
			return "", nil, route.Errorf(http.StatusServiceUnavailable, "the site was restored from a backup, and this cluster has yet to be verified; an administrator can see why with `muster restore review`")
		default:
			return record.PublishedIssuer(view, cluster), authorities, nil
		}
	}
	return "", nil, route.Errorf(http.StatusNotFound, "no cluster publishes this issuer; a Cluster's status.serviceAccountIssuer has its own")
}

// Discover serves a published issuer's discovery document.
func (t Routes) Discover(r *http.Request, _ route.None) (Discovery, error) {
	issuer, _, err := t.published(r)
	return Discovery{
		Issuer: issuer, Keys: issuer + "/keys", ResponseTypes: []string{"id_token"}, SubjectTypes: []string{"public"}, SigningAlgorithms: []string{string(jose.ES256)},
	}, err
}

// PublicKeys serves those that the cluster's API servers accept. A rotation adds the new one before any token is signed with it.
func (t Routes) PublicKeys(r *http.Request, _ route.None) (set jose.JSONWebKeySet, err error) {
	_, authorities, err := t.published(r)
	if err != nil {
		return set, err
	}
	for _, text := range authorities.APIKeys(authorities.Keyring.Revision).ServiceAccount {
		key, err := pki.ParseKey(text)
		if err != nil {
			return set, err
		}
		encoded, err := x509.MarshalPKIXPublicKey(key.Public())
		if err != nil {
			return set, err
		}
		// This is how an API server names a key in a token.
		sum := sha256.Sum256(encoded)
		id := base64.RawURLEncoding.EncodeToString(sum[:])
		if !slices.ContainsFunc(set.Keys, func(other jose.JSONWebKey) bool { return other.KeyID == id }) {
			set.Keys = append(set.Keys, jose.JSONWebKey{Key: key.Public(), KeyID: id, Algorithm: string(jose.ES256), Use: "sig"})
		}
	}
	return set, nil
}

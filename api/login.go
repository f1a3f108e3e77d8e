package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// LoginPath tells anyone how to sign in.
const LoginPath = ActionPrefix + "/login"

// Login is how to sign in to a site.
// +kubebuilder:object:generate=false
type Login struct {
	Issuer   string `json:"issuer"`
	ClientID string `json:"clientID"`
	// Authorities are the CAs of the issuer's certificate, in PEM. Without them it has one that the system trusts.
	Authorities string `json:"authorities,omitempty"`
	// Scopes, if set, are asked for in place of the usual ones.
	Scopes []string `json:"scopes,omitempty"`
}

// PersonalRequest asks for a certificate for a tenant cluster in the caller's own name and groups.
// +kubebuilder:object:generate=false
type PersonalRequest struct {
	// PublicKey is PEM.
	PublicKey string `json:"publicKey"`
	// TTL is how long the certificate works: by default 15 minutes, and at most an hour.
	TTL metav1.Duration `json:"ttl,omitzero"`
}

// The keys of what `kubectl auth whoami` shows besides a name and groups: the caller's role, and the namespaces that it owns and that it views.
const (
	ExtraRole  = Group + "/role"
	ExtraOwns  = Group + "/owns"
	ExtraViews = Group + "/views"
)

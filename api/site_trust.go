package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// SiteCA is the CA that managers, agents and administrators trust each other by.
type SiteCA struct {
	// Certificate is PEM, and Fingerprint is the SHA-256 of its public key.
	Certificate string      `json:"certificate"`
	Fingerprint string      `json:"fingerprint"`
	Expires     metav1.Time `json:"expires"`
	// Step is empty unless the previous CA's certificates are still admitted.
	Step SiteCAStep `json:"step,omitempty"`
	// WaitingFor says what holds the step up, and what to do about each.
	WaitingFor []string `json:"waitingFor,omitempty"`
}

// SiteCAStep is how far a rotation of the site's CA has come.
type SiteCAStep string

// The steps, in order.
const (
	// SiteCABackingUp lasts until a backup has the new CA.
	SiteCABackingUp SiteCAStep = "BackingUp"
	// SiteCAReissuing lasts until the agents have certificates from it.
	SiteCAReissuing SiteCAStep = "Reissuing"
	// SiteCAWaitingForClients lasts until an administrator has said to finish, and no Envoy uses the previous CA.
	SiteCAWaitingForClients SiteCAStep = "WaitingForClients"
)

// SiteRotationRequest replaces one of the site's own credentials.
type SiteRotationRequest struct {
	// PublicKey, as PEM, gets a certificate in place of the administrator's one that the request came with.
	PublicKey string `json:"publicKey,omitempty"`
	// Force goes on though front doors, agents or Envoys may be cut off.
	Force bool `json:"force,omitempty"`
}

// SiteRotation answers a SiteRotationRequest.
type SiteRotation struct {
	// Certificate is for the request's key. It is empty for a caller with a token, and if the request changed nothing.
	Certificate string `json:"certificate,omitempty"`
	// Authority is the certificate of the site's CA.
	Authority string `json:"authority"`
}

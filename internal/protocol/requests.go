package protocol

import "github.com/muster/muster/api"

// RequestsPath takes an ApprovedRequest from a steward, and answers with a SignedRequest.
const RequestsPath = api.ActionPrefix + "/agent/certificate-requests"

// What a manager takes of one cluster.
const (
	RequestsPerSecond = 2
	RequestsAtOnce    = 40
	MaxRequestBytes   = 16 << 10
)

// ApprovedRequest is a CertificateSigningRequest for kubernetes.io/kube-apiserver-client that somebody in the cluster has approved.
// Sending it again is harmless.
type ApprovedRequest struct {
	// Claim is the steward's. UID and Name are the object's, and the rest is from its spec.
	Claim   string   `json:"claim"`
	UID     string   `json:"uid"`
	Name    string   `json:"name"`
	Request []byte   `json:"request"`
	Usages  []string `json:"usages"`
	Seconds int32    `json:"seconds,omitempty"`
}

// SignedRequest has either a certificate, as PEM, or the reason that the request will never get one.
type SignedRequest struct {
	Certificate string `json:"certificate,omitempty"`
	Refusal     string `json:"refusal,omitempty"`
}

package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Certificates says how the certificates of a cluster's programs are issued.
type Certificates struct {
	// Lifetime is how long each lasts, from 1m to 43800h; by default 8760h, a year. They are renewed after two thirds of it,
	// so a third of it is the least time for which the cluster outlives its managers.
	Lifetime metav1.Duration `json:"lifetime,omitzero"`
}

// CertificatesStatus says how long a cluster's certificates last.
type CertificatesStatus struct {
	// Expires is the earliest expiry of a certificate on any of the cluster's hosts.
	Expires metav1.Time `json:"expires,omitzero"`
	// Host holds that certificate.
	Host string `json:"host,omitempty"`
	// Authority is the SHA-256 of the public key of the cluster's CA.
	Authority string `json:"authority"`
	// AuthorityExpires is when the CA ends, unless `muster rotate ca` replaces it.
	AuthorityExpires metav1.Time `json:"authorityExpires"`
}

// The conditions of a Cluster that are about its certificates.
const (
	// ClusterCertificatesValid is false when a renewal is overdue, or the CA is in its last year.
	ClusterCertificatesValid = "CertificatesValid"
	// ClusterAuthorityRotated is false while `muster rotate ca` is under way. A cluster that was never rotated lacks it.
	ClusterAuthorityRotated = "AuthorityRotated"
)

// The reasons of ClusterCertificatesValid.
const (
	// ReasonRenewalOverdue means that a host has not renewed its certificates in time.
	ReasonRenewalOverdue = "RenewalOverdue"
	// ReasonAuthorityExpiring means that the CA ends within a year.
	ReasonAuthorityExpiring = "AuthorityExpiring"
	// ReasonAgentOutdated means that the cluster was restored with keys that the agent of a control-plane host is too old to take.
	ReasonAgentOutdated = "AgentOutdated"
	// ReasonAuthorityLost means that the store was restored from before a rotation, and lacks the CA that the hosts have.
	ReasonAuthorityLost = "AuthorityLost"
)

// The reasons of ClusterAuthorityRotated: the steps of a rotation in their order, and what holds it.
const (
	// ReasonReissuing means that hosts are getting new keys and certificates from the new CA.
	ReasonReissuing = "Reissuing"
	// ReasonAcceptingKeys means that the API servers restart, to accept the new keys for service accounts and for Secrets.
	ReasonAcceptingKeys = "AcceptingKeys"
	// ReasonSwitchingKeys means that the API servers restart, to sign and encrypt with the new keys.
	ReasonSwitchingKeys = "SwitchingKeys"
	// ReasonRestartingPrograms means that the programs restart, a host at a time, to trust only servers of the new CA.
	ReasonRestartingPrograms = "RestartingPrograms"
	// ReasonRewritingSecrets means that Secrets are being encrypted with the new key, and pods are reading their new tokens.
	ReasonRewritingSecrets = "RewritingSecrets"
	// ReasonDroppingKeys means that the API servers restart without the old keys.
	ReasonDroppingKeys = "DroppingKeys"
	// ReasonWaitingForKubeconfigs means that kubeconfigs of the old CA have neither expired nor been revoked.
	ReasonWaitingForKubeconfigs = "WaitingForKubeconfigs"
	// ReasonRetiring means that hosts are ceasing to admit clients of the old CA.
	ReasonRetiring = "Retiring"
	// ReasonRotationHeld means that the cluster is paused, or the site frozen.
	ReasonRotationHeld = "RotationHeld"
)

// HostCertificates is how the certificates of a host's programs stand.
type HostCertificates struct {
	// Expires is the earliest expiry.
	Expires metav1.Time `json:"expires,omitzero"`
	// Renews is when the first of them is due for renewal.
	Renews metav1.Time `json:"renews,omitzero"`
	// Stage counts the steps of the CA's rotations that are in effect on the host.
	Stage int64 `json:"stage,omitempty"`
	// Revocations counts the revocations of kubeconfigs that the host's API server heeds.
	Revocations int64 `json:"revocations,omitempty"`
	// RotatesKeys is true if the host's agent is new enough to replace the keys for service accounts and for Secrets,
	// and to refuse kubeconfigs that the site has no record of.
	RotatesKeys bool `json:"rotatesKeys,omitempty"`
	// Problem is what keeps the next step or revocation from taking effect, if anything.
	Problem string `json:"problem,omitempty"`
}

// HostUpgrade is how the last `muster upgrade agents` that reached a host ended there.
type HostUpgrade struct {
	// Order is the ID of that upgrade.
	Order string `json:"order"`
	// Digest is that of the binary that the agent runs now.
	Digest string `json:"digest,omitempty"`
	// Problem says why the agent kept its old binary, if it did.
	Problem string `json:"problem,omitempty"`
}

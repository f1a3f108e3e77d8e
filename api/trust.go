package api

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const year = 365 * 24 * time.Hour

// LifetimeOrDefault returns how long the cluster's certificates last.
func (c Certificates) LifetimeOrDefault() time.Duration {
	return cmp.Or(c.Lifetime.Duration, year).Truncate(time.Second)
}

func (c Certificates) validate(path *field.Path) field.ErrorList {
	if lifetime := c.Lifetime.Duration; lifetime != 0 && (lifetime < time.Minute || lifetime > 5*year) {
		return field.ErrorList{field.Invalid(path.Child("lifetime"), lifetime.String(), "must be from 1m to 43800h; leave it out for a year")}
	}
	return nil
}

// Kubeconfig describes a kubeconfig that was issued for a cluster. It holds no secret.
// +kubebuilder:object:generate=false
type Kubeconfig struct {
	ID       string      `json:"id"`
	User     string      `json:"user"`
	Groups   []string    `json:"groups,omitempty"`
	IssuedBy string      `json:"issuedBy"`
	Expires  metav1.Time `json:"expires"`
	Revoked  bool        `json:"revoked,omitempty"`
	// OldAuthority is set while a rotation replaces the CA that signed it.
	OldAuthority bool `json:"oldAuthority,omitempty"`
}

// Kubeconfigs are a cluster's kubeconfigs, in the order of their expiry.
// +kubebuilder:object:generate=false
type Kubeconfigs struct {
	Items []Kubeconfig `json:"items"`
	// Unconfirmed are the control-plane hosts whose API servers may still admit a revoked one.
	Unconfirmed []string `json:"unconfirmed,omitempty"`
	// Outdated are those of them that will do so until their agents are upgraded.
	Outdated []string `json:"outdated,omitempty"`
	// Incomplete is set while kubeconfigs may exist that a restore of the site has taken off this list. Revoking all ends them too.
	Incomplete bool `json:"incomplete,omitempty"`
}

// RevokeRequest picks the kubeconfigs to revoke: those with these IDs, or All.
// +kubebuilder:object:generate=false
type RevokeRequest struct {
	IDs []string `json:"ids,omitempty"`
	All bool     `json:"all,omitempty"`
	// User limits All to one user's.
	User string `json:"user,omitempty"`
}

// RotateRequest starts the replacement of a cluster's CAs, unless one is under way.
// +kubebuilder:object:generate=false
type RotateRequest struct {
	// EndKubeconfigs ends the old CA's kubeconfigs with it, in place of waiting for them to expire.
	EndKubeconfigs bool `json:"endKubeconfigs,omitempty"`
	// JumpHostKey also replaces the jump host's key. SSH clients refuse the jump host until they have forgotten the old one.
	JumpHostKey bool `json:"jumpHostKey,omitempty"`
}

// KeyPair is a certificate and its private key, as PEM.
// +kubebuilder:object:generate=false
type KeyPair struct {
	Certificate string `json:"certificate"`
	Key         string `json:"key"`
}

// ClusterKeys are all the keys that it takes to run a cluster elsewhere.
// +kubebuilder:object:generate=false
type ClusterKeys struct {
	Cluster           KeyPair `json:"cluster"`
	Etcd              KeyPair `json:"etcd"`
	FrontProxy        KeyPair `json:"frontProxy"`
	ServiceAccountKey string  `json:"serviceAccountKey"`
	EncryptionKey     []byte  `json:"encryptionKey"`
	// OtherEncryptionKeys are those of the snapshot that the cluster was last restored from.
	OtherEncryptionKeys [][]byte `json:"otherEncryptionKeys,omitempty"`
}

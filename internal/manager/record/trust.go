package record

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// The records of who is trusted. The API serves none of them.
var (
	// Sites has one record, SiteName.
	Sites = declare[Site](store.Kind{Name: "sites", Sealed: true})
	// Authorities are named like Allocations, and live as long.
	Authorities = declare[ClusterAuthorities](store.Kind{Name: "authorities", Sealed: true})
	// Tokens are named after the token's ID.
	Tokens = declare[Token](store.Kind{Name: "tokens"})
	// Identities are named after their Host, and go with it.
	Identities = declare[Identity](store.Kind{Name: "identities", Claims: identityClaims})
	// BMCSecrets are keyed like the Secret that they mark. They are never deleted, since the store's history outlives the Secret.
	BMCSecrets = declare[BMCSecret](store.Kind{Name: "bmcsecrets"})
)

// SiteName is the key of the one Site.
const SiteName = "site"

// Site holds the authority that managers, agents and administrators trust each other by.
type Site struct {
	metav1.ObjectMeta `json:"metadata"`

	Authority pki.Pair `json:"authority"`
}

// ClusterAuthorities are one tenant cluster's keys.
type ClusterAuthorities struct {
	metav1.ObjectMeta `json:"metadata"`

	Cluster           pki.Pair `json:"cluster"`
	Etcd              pki.Pair `json:"etcd"`
	FrontProxy        pki.Pair `json:"frontProxy"`
	ServiceAccountKey string   `json:"serviceAccountKey"`
	EncryptionKey     []byte   `json:"encryptionKey"`
	// ElectionKey is protocol.Front's Key, and JumpHostSeed makes the jump host's Ed25519 key.
	ElectionKey  []byte `json:"electionKey"`
	JumpHostSeed []byte `json:"jumpHostSeed"`

	Rotation Rotation `json:"rotation,omitzero"`
	// Revoked and Revocations are protocol.Trust's. An ID is dropped with its Kubeconfig.
	Revoked     []string `json:"revoked,omitempty"`
	Revocations int64    `json:"revocations,omitempty"`
}

// Token is a token, without its secret.
type Token struct {
	metav1.ObjectMeta `json:"metadata"`

	SecretHash string      `json:"secretHash"`
	Expires    metav1.Time `json:"expires"`
	// Role is empty for a join token. Namespace is a tenant's.
	Role        api.Role `json:"role,omitempty"`
	Namespace   string   `json:"namespace,omitempty"`
	Description string   `json:"description,omitempty"`
	CreatedBy   string   `json:"createdBy,omitempty"`
	// Host, if set, is the only name that the token enrols. UsedBy is then the key that spent it.
	Host   string `json:"host,omitempty"`
	UsedBy string `json:"usedBy,omitempty"`
}

// Identity ties a Host to the one machine that may speak for it.
type Identity struct {
	metav1.ObjectMeta `json:"metadata"`

	// Key is the fingerprint of the agent's public key.
	Key      string            `json:"key"`
	Hardware protocol.Hardware `json:"hardware"`
	// QuarantinedBy is the key of a cluster whose tenant may have read the agent's key, and whose wipe policy is quarantine.
	QuarantinedBy string `json:"quarantinedBy,omitempty"`
}

func identityClaims(object store.Object) []store.Claim {
	key := object.(*Identity).Key
	return []store.Claim{{Space: "agent-key", First: key, Last: key, What: "the agent's key"}}
}

// BMCSecret marks a Secret's name as one that no tenant may read or write.
type BMCSecret struct {
	metav1.ObjectMeta `json:"metadata"`

	// Presumed is true while no Host has named the Secret, which only looks like a BMC's. Apps and manifests may still use it.
	Presumed bool `json:"presumed,omitempty"`
}

// IsBMCSecret reports whether a Host has ever named a Secret. It must then reach no cluster.
func IsBMCSecret(view store.View, secret store.Object) bool {
	mark := BMCSecrets.Get(view, store.KeyOf(secret))
	return mark != nil && !mark.Presumed
}

package record

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
)

// Authorities are named like Allocations, and live as long. The API does not serve them.
var Authorities = declare[ClusterAuthorities](store.Kind{Name: "authorities", Sealed: true})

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

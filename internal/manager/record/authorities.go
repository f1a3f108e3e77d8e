package record

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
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
	Keyring  Keyring  `json:"keyring,omitzero"`
	// Revoked, Revocations and Cutoffs are protocol.Trust's. An ID is dropped with its Kubeconfig or, if a restore
	// has lost that, when every kubeconfig from before the restore has expired.
	Revoked     []string         `json:"revoked,omitempty"`
	Revocations int64            `json:"revocations,omitempty"`
	Cutoffs     protocol.Cutoffs `json:"cutoffs,omitempty"`
	// RestoredRevocations is what Revocations was before it was first raised after the site's last restore.
	RestoredRevocations int64 `json:"restoredRevocations,omitempty"`
}

// Denials returns Revoked and Cutoffs.
func (a *ClusterAuthorities) Denials() protocol.Denials {
	return protocol.Denials{Revoked: a.Revoked, Cutoffs: a.Cutoffs}
}

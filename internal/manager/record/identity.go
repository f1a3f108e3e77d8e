package record

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// Identities are named after their Host, and go with it.
var Identities = declare[Identity](store.Kind{Name: "identities", Claims: identityClaims})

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

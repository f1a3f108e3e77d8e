package record

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// Tokens are named after the token's ID.
var Tokens = declare[Token](store.Kind{Name: "tokens"})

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

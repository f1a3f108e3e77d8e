package record

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// Tokens are named after the token's ID.
var Tokens = declare[Token](store.Kind{Name: "tokens"})

// Token is a token, without its secret.
type Token struct {
	metav1.ObjectMeta `json:"metadata"`

	SecretHash string `json:"secretHash"`
	// SuspendedHash takes SecretHash's place from a restore until the token is confirmed. A manager of any version then finds no match.
	SuspendedHash string      `json:"suspendedHash,omitempty"`
	Expires       metav1.Time `json:"expires"`
	// Tenant is the UID of the Namespace's Tenant. A token of format 1 gets it in the migration.
	Tenant types.UID `json:"tenant,omitempty"`
	// Role is empty for a join token. Namespace is a tenant's, or a viewer's.
	Role        api.Role `json:"role,omitempty"`
	Namespace   string   `json:"namespace,omitempty"`
	Description string   `json:"description,omitempty"`
	CreatedBy   string   `json:"createdBy,omitempty"`
	// Host, if set, is the only name that the token enrols. UsedBy is then the key that spent it.
	Host   string `json:"host,omitempty"`
	UsedBy string `json:"usedBy,omitempty"`
}

// IsSuspended reports whether the token waits for an administrator's word.
func (t *Token) IsSuspended() bool { return t.SuspendedHash != "" }

// IsUnbound reports whether the token has a namespace, and belongs to no Tenant yet.
func (t *Token) IsUnbound() bool { return t.Namespace != "" && t.Tenant == "" }

// IsOrphaned reports whether the Tenant that the token belongs to is gone. No later one brings it back.
func (t *Token) IsOrphaned(view store.View) bool {
	if t.Namespace == "" {
		return false
	}
	if t.IsUnbound() {
		return !AwaitsTenants(view)
	}
	tenant := ActiveTenant(view, t.Namespace)
	return tenant == nil || tenant.UID != t.Tenant
}

// LiveTokens returns the tokens that work, or would once they were confirmed.
func LiveTokens(view store.View) []*Token {
	return slices.DeleteFunc(slices.Collect(Tokens.All(view)), func(t *Token) bool { return !time.Now().Before(t.Expires.Time) || t.IsOrphaned(view) })
}

// SuspendTokens is for a backup that is being restored, which cannot tell which of its tokens have been revoked since.
// It writes every token, so it is not for a live store.
func SuspendTokens(tx *store.Tx) error {
	for _, token := range slices.Collect(Tokens.All(tx)) {
		if token.IsSuspended() {
			continue
		}
		suspended := *token
		suspended.SecretHash, suspended.SuspendedHash = "", token.SecretHash
		if err := Tokens.Put(tx, &suspended); err != nil {
			return err
		}
	}
	return nil
}

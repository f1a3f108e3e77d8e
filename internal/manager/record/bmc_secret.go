package record

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/store"
)

// BMCSecrets are keyed like the Secret that they mark. They are never deleted, since the store's history outlives the Secret.
var BMCSecrets = declare[BMCSecret](store.Kind{Name: "bmcsecrets"})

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

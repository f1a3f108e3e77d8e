package record

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/store"
)

// Freezes has at most one record, SiteName.
var Freezes = declare[Freeze](store.Kind{Name: "freezes"})

// Freeze exists from a restore of the store until the operator resumes.
type Freeze struct {
	metav1.ObjectMeta `json:"metadata"`
}

// Frozen reports whether allocation, wipes, power and rollouts must stand still.
func Frozen(view store.View) bool { return Freezes.Get(view, SiteName) != nil }

package record

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// Observations are named like Allocations, and live as long.
var Observations = declare[Observation](store.Kind{Name: "observations"})

// Observation is the last thing that a cluster's steward said. It is a tenant's word.
type Observation struct {
	metav1.ObjectMeta `json:"metadata"`

	Steward string                 `json:"steward"`
	Report  protocol.ClusterReport `json:"report"`
	// HasRun stays set once any report has shown etcd with a majority.
	HasRun bool `json:"hasRun,omitempty"`
}

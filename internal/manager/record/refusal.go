package record

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/store"
)

// Refusals are named like Allocations. One exists while a cluster's spec asks for more than the site can give.
var Refusals = declare[Refusal](store.Kind{Name: "refusals"})

// Refusal says why a cluster is waiting.
type Refusal struct {
	metav1.ObjectMeta `json:"metadata"`

	// Cluster is the Cluster's key.
	Cluster string `json:"cluster"`
	// SpecGeneration is the generation of the spec that was refused.
	SpecGeneration int64  `json:"specGeneration"`
	Reason         string `json:"reason"`
	Message        string `json:"message"`
	// Since is the revision of the first refusal. It orders clusters that were made in the same second.
	Since uint64 `json:"since"`
}

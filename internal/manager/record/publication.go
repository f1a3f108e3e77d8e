package record

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// Publications are named like Allocations, and live as long.
var Publications = declare[Publication](store.Kind{Name: "publications"})

// Publication is the ports of one cluster's front that Apps hold.
type Publication struct {
	metav1.ObjectMeta `json:"metadata"`

	Ports []protocol.PublishedPort `json:"ports"`
}

package record

import (
	"net/netip"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// RevivalFormat is the first format of the store that has Revivals.
const RevivalFormat = 2

// Revivals are named like Allocations. One is made with a Cluster that is brought back after its deletion,
// and goes when that gets its hosts.
var Revivals = declare[Revival](store.Kind{Name: "revivals", Since: RevivalFormat})

// Revival has a cluster start from a snapshot, in place of an empty etcd, and with what it held before.
type Revival struct {
	metav1.ObjectMeta `json:"metadata"`

	// Snapshot is the Snapshot's key.
	Snapshot string `json:"snapshot"`
	Former   Former `json:"former"`
}

// Former is what a cluster held when a snapshot was taken.
type Former struct {
	// Version is the Snapshot's.
	Version  string           `json:"version"`
	Pods     []Range          `json:"pods"`
	Services []Range          `json:"services"`
	Mode     api.EndpointMode `json:"mode"`
	Floating netip.Addr       `json:"floating,omitzero"`
	// Front are the control-plane hosts and gateways. Without a floating address, theirs are the cluster's.
	Front []string `json:"front"`
	// Apps and Ports are the Publication's.
	Apps  []GivenApp               `json:"apps,omitempty"`
	Ports []protocol.PublishedPort `json:"ports,omitempty"`
}

// FormerOf returns what a cluster that is being brought back is to have again. For any other it is zero.
func FormerOf(view store.View, cluster *api.Cluster) Former {
	if revival := Revivals.Get(view, string(cluster.UID)); revival != nil {
		return revival.Former
	}
	return Former{}
}

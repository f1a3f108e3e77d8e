package record

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// Scalings are named like their Clusters.
var Scalings = declare[Scaling](store.Kind{Name: "scalings", Since: FleetFormat})

// Scaling is what autoscaling remembers about a cluster. The counts are in the Cluster's spec in effect.
type Scaling struct {
	metav1.ObjectMeta `json:"metadata"`

	Cluster types.UID `json:"cluster"`
	Growths []Growth  `json:"growths,omitempty"`
	// Obstacle says why pending pods get no host.
	Obstacle string `json:"obstacle,omitempty"`
}

// Growth is one group's growth for one kind of pending pod.
type Growth struct {
	// Demand is the Key of a protocol.Demand.
	Demand string   `json:"demand"`
	Group  string   `json:"group"`
	Hosts  []string `json:"hosts"`
	// Settings is a digest of the group and the manifests as they were.
	Settings string `json:"settings"`
	// InVain is set once those hosts have joined and the pods have stayed pending. The group then grows no more for them.
	InVain bool `json:"inVain,omitempty"`
	// GoneSince is when no such pod was pending any more.
	GoneSince time.Time `json:"goneSince,omitzero"`
}

// IsLike reports whether another growth was of the same group, for the same pods.
func (g Growth) IsLike(other Growth) bool { return g.Demand == other.Demand && g.Group == other.Group }

// ScalingOf returns nil for a cluster that has none.
func ScalingOf(view store.View, cluster *api.Cluster) *Scaling {
	if scaling := Scalings.Get(view, store.KeyOf(cluster)); scaling != nil && scaling.Cluster == cluster.UID {
		return scaling
	}
	return nil
}

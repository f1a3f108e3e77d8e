package api

// MaxPlannedClusters is the most clusters in one PlanRequest.
const MaxPlannedClusters = 1000

// PlanRequest asks what clusters would get if they were applied now, in this order.
// +kubebuilder:object:generate=false
type PlanRequest struct {
	Clusters []*Cluster `json:"clusters"`
}

// Plan is what one cluster would get, or why it would wait. Groups and Rejected are never null.
// +kubebuilder:object:generate=false
type Plan struct {
	// Cluster is namespace/name.
	Cluster  string      `json:"cluster"`
	Feasible bool        `json:"feasible"`
	Message  string      `json:"message,omitempty"`
	Groups   []PlanGroup `json:"groups"`
	// Released are hosts that the cluster holds and would give up.
	Released []string `json:"released,omitempty"`
	// Data has those of them that hold data.
	Data []PlanData `json:"data,omitempty"`
	// Rejected is filled in only for administrators.
	Rejected []Rejection `json:"rejected"`
}

// PlanGroup is the hosts that a group would have.
// +kubebuilder:object:generate=false
type PlanGroup struct {
	Name    string   `json:"name"`
	Active  []string `json:"active"`
	Standby []string `json:"standby"`
}

// PlanData is the data on a host that a cluster would give up.
// +kubebuilder:object:generate=false
type PlanData struct {
	Host    string      `json:"host"`
	Volumes HostVolumes `json:"volumes"`
	// Erased is false for a host that would stay until its data is given up.
	Erased bool `json:"erased"`
}

// Rejection says why a group cannot have a host.
// +kubebuilder:object:generate=false
type Rejection struct {
	Host   string `json:"host"`
	Group  string `json:"group"`
	Reason string `json:"reason"`
}

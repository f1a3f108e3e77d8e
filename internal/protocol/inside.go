package protocol

import "github.com/muster/muster/api"

// Inside holds the tenant's settings that the steward carries out, and that restart nothing.
type Inside struct {
	Groups map[string]GroupMarks `json:"groups,omitempty"`
	// Hosts has an entry for each node.
	Hosts map[string]HostMarks `json:"hosts,omitempty"`
	// Autoscale has an entry for each group that scales by its pods.
	Autoscale      map[string]Autoscale `json:"autoscale,omitempty"`
	NoLocalStorage bool                 `json:"noLocalStorage,omitempty"`
}

// GroupMarks go on each Node of a group.
type GroupMarks struct {
	Labels map[string]string `json:"labels,omitempty"`
	Taints []api.Taint       `json:"taints,omitempty"`
}

// HostMarks go on one host's Node.
type HostMarks struct {
	// Claim is the claim's UID.
	Claim string `json:"claim"`
	// Kept hosts stay only for their data. Their Nodes lose no marks, and new pods avoid them.
	Kept bool `json:"kept,omitempty"`
	// Labels are those of the Host that say where it stands.
	Labels map[string]string `json:"labels,omitempty"`
}

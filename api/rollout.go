package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RolloutOrder steers a template's rollout.
// +kubebuilder:object:generate=false
type RolloutOrder struct {
	// Verb is pause, resume or undo.
	Verb string `json:"verb"`
	// Skip, with resume, are clusters, as namespace/name, that this revision's rollout neither waits for nor halts on.
	Skip []string `json:"skip,omitempty"`
	// DryRun changes nothing, and answers with the schedule that would follow.
	DryRun bool `json:"dryRun,omitempty"`
}

// The verbs of a RolloutOrder.
const (
	RolloutPause  = "pause"
	RolloutResume = "resume"
	RolloutUndo   = "undo"
)

// Schedule is where a template's rollout stands, and what is to come.
// +kubebuilder:object:generate=false
type Schedule struct {
	Revision int64 `json:"revision"`
	// Reason and Message are those of the condition RolledOut.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Steps has each cluster, in the order in which they go.
	Steps []ScheduleStep `json:"steps"`
	// Notes are what an order leaves as it is.
	Notes []string `json:"notes,omitempty"`
}

// ScheduleStep is one cluster's part in a Schedule.
// +kubebuilder:object:generate=false
type ScheduleStep struct {
	Wave string `json:"wave"`
	// Cluster is namespace/name, and Revision the one that it has.
	Cluster  string `json:"cluster"`
	Revision int64  `json:"revision"`
	State    string `json:"state"`
	// Start is the earliest that a cluster which waits can begin, if those before it take no time.
	Start metav1.Time `json:"start,omitzero"`
	// Changes are the paths of the fields that are yet to change, and Versions the Releases that it has yet to go through.
	Changes  []string `json:"changes,omitempty"`
	Versions []string `json:"versions,omitempty"`
	Message  string   `json:"message,omitempty"`
}

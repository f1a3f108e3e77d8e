package api

// The annotations that Muster puts on a Tenant.
const (
	// AnnotationMigrated says why the Tenant was made, if the store's migration made it.
	AnnotationMigrated = "muster.dev/migrated"
	// AnnotationLoginsConfirmed has the UID of the last restore after which its OIDC logins were confirmed.
	AnnotationLoginsConfirmed = "muster.dev/logins-confirmed"
)

// OffboardRequest ends a namespace's Tenant and destroys all that the namespace holds. It is refused unless it gives up each kind of data that is there.
// +kubebuilder:object:generate=false
type OffboardRequest struct {
	// EraseVolumes gives up the data on the clusters' hosts.
	EraseVolumes bool `json:"eraseVolumes,omitempty"`
	// EraseSnapshots gives up the Snapshots, and the last one that each cluster's deletion would take.
	EraseSnapshots bool `json:"eraseSnapshots,omitempty"`
	// IgnoreProtection gives up the clusters that have spec.deletionProtection.
	IgnoreProtection bool `json:"ignoreProtection,omitempty"`
	// DryRun changes nothing.
	DryRun bool `json:"dryRun,omitempty"`
}

// Offboarding is what a namespace holds, and how far its removal is.
// +kubebuilder:object:generate=false
type Offboarding struct {
	// Running is true from the order until nothing is left.
	Running bool `json:"running"`
	// Holds is what the namespace has. In the answer to an order, that is what the order destroys.
	Holds []Holding `json:"holds,omitempty"`
	// Missing are the flags of `muster offboard` without which a dry run's order would be refused.
	Missing []string `json:"missing,omitempty"`
	// WaitsFor says what holds up a running one.
	WaitsFor string `json:"waitsFor,omitempty"`
	// Notes say what is not removed, and what to do about it.
	Notes []string `json:"notes,omitempty"`
}

// Holding is a namespace's things of one kind.
// +kubebuilder:object:generate=false
type Holding struct {
	Kind  string   `json:"kind"`
	Names []string `json:"names"`
}

package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterTemplate is a spec that many Clusters share. A change to it reaches them wave by wave.
// +kubebuilder:object:root=true
type ClusterTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec is what the clusters get, and in which order.
	Spec ClusterTemplateSpec `json:"spec"`
	// Status is how far the last change has come. It is read only.
	Status ClusterTemplateStatus `json:"status,omitzero"`
}

// ClusterTemplateList is a list of ClusterTemplates.
// +kubebuilder:object:root=true
type ClusterTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []ClusterTemplate `json:"items"`
}

// ClusterTemplateSpec is what a template's clusters get, and in which order.
type ClusterTemplateSpec struct {
	// Cluster is any of a Cluster's spec. A Cluster's own fields win over it, and groups merge by name.
	Cluster ClusterSpec `json:"cluster,omitzero"`
	// Locked are the fields that a Cluster cannot override, such as version, network or workers.general.selector.
	Locked []string `json:"locked,omitempty"`
	// SecretNamespace holds the Secrets that cluster names; by default it is default. It must have no Tenant.
	// A change to one of them rolls out like a change to the template.
	SecretNamespace string `json:"secretNamespace,omitempty"`
	// Rollout orders the clusters.
	Rollout FleetRollout `json:"rollout,omitzero"`
}

// FleetRollout orders a template's clusters.
type FleetRollout struct {
	// Waves go in order. A cluster is in the first that matches it. Those in none come last, one at a time.
	Waves []Wave `json:"waves,omitempty"`
}

// Wave is clusters that take up a change before the next ones may.
type Wave struct {
	// Name tells the wave from the others.
	Name string `json:"name"`
	// Selector picks Clusters by their labels, and by muster.dev/namespace. By default it picks all.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// AtOnce is how many clusters may be taking up the change together; by default 1.
	AtOnce int32 `json:"atOnce,omitempty"`
	// Soak is how long all of the wave must have been healthy before the next begins.
	Soak metav1.Duration `json:"soak,omitzero"`
}

// ClusterTemplateStatus is how far a template's last change has come.
type ClusterTemplateStatus struct {
	// ObservedGeneration is the generation that the rest is about.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Revision numbers the content that the clusters are to get: cluster, locked and the Secrets.
	Revision int64 `json:"revision,omitempty"`
	// StableRevision is the last that has passed every wave. A new cluster gets it until its own wave has passed.
	StableRevision int64 `json:"stableRevision,omitempty"`
	// Clusters is how many use the template.
	Clusters int32 `json:"clusters,omitempty"`
	// Updated is how many of those have rolled out the revision.
	Updated int32 `json:"updated,omitempty"`
	// Wave is the one that is under way.
	Wave string `json:"wave,omitempty"`
	// Conditions has RolledOut, and Reconciling or Stalled while that is false.
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type"`
}

// TemplatePin is the revision of its template that a cluster runs.
type TemplatePin struct {
	// Name is the template's.
	Name string `json:"name"`
	// Revision is absent until the template has one.
	Revision int64 `json:"revision,omitempty"`
	// ID tells the revision from one that got the same number after the site was restored.
	ID string `json:"id,omitempty"`
	// Version stands in for the template's: on the way through several minor versions, or where Kubernetes cannot go back.
	Version string `json:"version,omitempty"`
	// Move is UnderWay from when a rollout brings the revision until the cluster has rolled it out, and then Done.
	Move Move `json:"move,omitempty"`
	// Locked are the revision's locked fields.
	Locked []string `json:"locked,omitempty"`
	// Zeros are the fields that the Cluster's own spec sets to 0, false or an empty list, as opposed to leaving them out.
	Zeros []string `json:"zeros,omitempty"`
}

// Move is how far a cluster is with a revision. It is empty if the revision changed nothing that ran.
type Move string

// The stages of a Move.
const (
	MoveUnderWay Move = "UnderWay"
	MoveDone     Move = "Done"
)

// Maintenance says when a cluster may be disrupted.
type Maintenance struct {
	// Window is when upgrades, restarts, reboots and reinstalls may begin on a host. Repair, renewal and scaling do not wait for it.
	Window *Window `json:"window,omitempty"`
	// OpenUntil lets them begin outside the window too, until this time.
	OpenUntil *metav1.Time `json:"openUntil,omitempty"`
}

// Window is a time of the week, by a place's clocks.
type Window struct {
	// Days are those on which it opens, from Mon to Sun; by default all.
	Days []string `json:"days,omitempty"`
	// From is when it opens, such as "02:00".
	From string `json:"from"`
	// To is when it closes, up to "24:00". A time before from is on the next day.
	To string `json:"to"`
	// TimeZone is a name such as Europe/Zurich; by default UTC.
	TimeZone string `json:"timeZone,omitempty"`
}

// Autoscale sizes a group by its pods.
type Autoscale struct {
	// Min is the fewest active hosts. It may be 0.
	Min int32 `json:"min,omitempty"`
	// Max is the most active hosts.
	Max int32 `json:"max"`
	// ShrinkAfter is how long a host must have been needless before it goes back to the pool; by default 10m.
	ShrinkAfter metav1.Duration `json:"shrinkAfter,omitzero"`
}

// ServiceAccounts says who else can verify a cluster's service-account tokens.
type ServiceAccounts struct {
	// PublishAt is the https URL under which others reach the managers. With it the tokens' issuer is status.serviceAccountIssuer,
	// whose discovery document and public keys the managers serve to anyone.
	PublishAt string `json:"publishAt,omitempty"`
}

// The conditions that kstatus reads, on a Cluster, an App or a ClusterTemplate. Both are absent once it has rolled out.
const (
	// Reconciling is true while Muster is at work on it.
	Reconciling = "Reconciling"
	// Stalled is true once somebody must act. It is unknown for a short while before, in case the cause passes.
	Stalled = "Stalled"
)

// NotObserved is status.observedGeneration until a manager has looked. Without it kstatus takes a new object for finished.
const NotObserved = -1

// The conditions of a Cluster that is part of a fleet.
const (
	// ClusterAddOnsReady is there while the cluster has, or had, manifests from a template.
	ClusterAddOnsReady = "AddOnsReady"
	// ClusterAutoscaled is there while a group has autoscale, and is false while pods wait for hosts that do not come.
	ClusterAutoscaled = "Autoscaled"
)

// The reasons of conditions about a fleet.
const (
	// ReasonNoTemplate means that a new cluster cannot be made from the template that it names.
	ReasonNoTemplate = "NoTemplate"
	// ReasonWaitingForWindow means that what is left to do is disruptive, and the maintenance window is closed.
	ReasonWaitingForWindow = "WaitingForWindow"
	// ReasonAddOnFailing means that an object of the template's manifests has failed, or is not ready in time.
	ReasonAddOnFailing = "AddOnFailing"
	// ReasonSoaking means that a wave is done, and must stay healthy for longer.
	ReasonSoaking = "Soaking"
	// ReasonHalted means that a cluster has failed, and no other is changed.
	ReasonHalted = "Halted"
	// ReasonCannotGrow means that no group can get a host that would help a pending pod.
	ReasonCannotGrow = "CannotGrow"
)

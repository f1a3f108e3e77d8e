package api

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// App is containers, replicas and published ports on a Cluster of the same namespace.
// +kubebuilder:object:root=true
type App struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec is the app that the tenant wants.
	Spec AppSpec `json:"spec"`
	// Status is the app as it is. It is read only.
	Status AppStatus `json:"status,omitzero"`
}

// AppList is a list of Apps.
// +kubebuilder:object:root=true
type AppList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []App `json:"items"`
}

// AppSpec is the app that a tenant wants.
type AppSpec struct {
	// Cluster names the Cluster that runs the app. It cannot be changed.
	Cluster string `json:"cluster"`
	// Replicas is the number of pods; by default 1.
	Replicas *int32 `json:"replicas,omitempty"`
	// Containers run together in each pod.
	Containers []Container `json:"containers" patchStrategy:"merge" patchMergeKey:"name"`
	// Volumes are what the containers may mount.
	Volumes []Volume `json:"volumes,omitempty"`
	// ImagePullSecrets open private registries. Each has the key .dockerconfigjson.
	ImagePullSecrets []SecretName `json:"imagePullSecrets,omitempty"`
	// TerminationGracePeriodSeconds is how long a pod has between SIGTERM and SIGKILL; by default 30.
	TerminationGracePeriodSeconds *int64 `json:"terminationGracePeriodSeconds,omitempty"`
	// RestartedAt replaces every pod whenever it changes. `muster restart app` sets it.
	RestartedAt string `json:"restartedAt,omitempty"`
}

// Container is one container of an App.
type Container struct {
	// Name tells the container from the app's others.
	Name string `json:"name"`
	// Image is the container's image.
	Image string `json:"image"`
	// Command replaces the image's entry point.
	Command []string `json:"command,omitempty"`
	// Args replace the image's arguments.
	Args []string `json:"args,omitempty"`
	// Env sets variables.
	Env []EnvVar `json:"env,omitempty"`
	// EnvFrom sets a variable for each key of a Secret. Env wins over it.
	EnvFrom []EnvFrom `json:"envFrom,omitempty"`
	// Resources are what the container is sure to get, and the most that it may use.
	Resources Resources `json:"resources,omitzero"`
	// VolumeMounts put the app's volumes into the container.
	VolumeMounts []VolumeMount `json:"volumeMounts,omitempty"`
	// Ports are what the container listens on.
	Ports []Port `json:"ports,omitempty"`
	// Readiness keeps traffic from a pod until it answers. Without it a container is ready once it runs.
	Readiness *Readiness `json:"readiness,omitempty"`
}

// SecretName names a Secret of the App's namespace.
type SecretName struct {
	// Name is the Secret's name.
	Name string `json:"name"`
}

// EnvVar is one variable of a container.
type EnvVar struct {
	// Name is the variable's name.
	Name string `json:"name"`
	// Value is the variable's value.
	Value string `json:"value,omitempty"`
	// ValueFrom takes the value from a Secret instead.
	ValueFrom *EnvSource `json:"valueFrom,omitempty"`
}

// EnvSource is where a variable's value comes from.
type EnvSource struct {
	// SecretKeyRef is one key of a Secret of the App's namespace.
	SecretKeyRef SecretKey `json:"secretKeyRef"`
}

// SecretKey is one key of a Secret of the App's namespace.
type SecretKey struct {
	// Name is the Secret's name.
	Name string `json:"name"`
	// Key is the key that holds the value.
	Key string `json:"key"`
}

// EnvFrom is a whole Secret as variables.
type EnvFrom struct {
	// SecretRef names the Secret.
	SecretRef SecretName `json:"secretRef"`
}

// Resources are amounts by name, such as cpu and memory.
type Resources struct {
	// Requests are what the container is sure to get.
	Requests map[string]resource.Quantity `json:"requests,omitempty"`
	// Limits are the most that it may use.
	Limits map[string]resource.Quantity `json:"limits,omitempty"`
}

// Volume is a directory for an App's containers. It has exactly one source.
type Volume struct {
	// Name is what volumeMounts refer to.
	Name string `json:"name"`
	// EmptyDir lives as long as the pod.
	EmptyDir *EmptyDirVolume `json:"emptyDir,omitempty"`
	// HostPath is a path on whichever host runs the pod.
	HostPath *HostPathVolume `json:"hostPath,omitempty"`
	// Secret has a file for each key of a Secret of the App's namespace.
	Secret *SecretVolume `json:"secret,omitempty"`
	// PersistentVolumeClaim is a claim in the namespace default of the cluster.
	PersistentVolumeClaim *ClaimVolume `json:"persistentVolumeClaim,omitempty"`
}

// EmptyDirVolume is a directory that lives as long as its pod.
type EmptyDirVolume struct {
	// SizeLimit is the most that it may hold.
	SizeLimit *resource.Quantity `json:"sizeLimit,omitempty"`
}

// HostPathVolume is a path on a host.
type HostPathVolume struct {
	// Path is absolute.
	Path string `json:"path"`
}

// SecretVolume is a Secret as files.
type SecretVolume struct {
	// SecretName is the Secret's name.
	SecretName string `json:"secretName"`
}

// ClaimVolume is a PersistentVolumeClaim that the tenant has made.
type ClaimVolume struct {
	// ClaimName is the claim's name.
	ClaimName string `json:"claimName"`
}

// VolumeMount puts a volume into a container.
type VolumeMount struct {
	// Name is the volume's name.
	Name string `json:"name"`
	// MountPath is where the container sees it.
	MountPath string `json:"mountPath"`
	// ReadOnly keeps the container from writing to it.
	ReadOnly bool `json:"readOnly,omitempty"`
}

// Readiness is a check that a container must pass to get traffic.
type Readiness struct {
	// Port must accept a TCP connection.
	Port int32 `json:"port"`
	// Path, if set, must also answer an HTTP GET without an error.
	Path string `json:"path,omitempty"`
}

// Port is a port that a container listens on.
type Port struct {
	// Port is the container's port.
	Port int32 `json:"port"`
	// Protocol is TCP, the default, or UDP.
	Protocol Protocol `json:"protocol,omitempty"`
	// Scope is pod, cluster (the default), site or public.
	Scope Scope `json:"scope,omitempty"`
	// Host has the cluster's ingress send HTTP requests for that name to the port. It needs the scope site or public.
	Host string `json:"host,omitempty" since:"2"`
}

// AppReady is true when the spec of observedGeneration has rolled out to every pod, and the hosts that forward have its ports.
const AppReady = "Ready"

// The reasons of AppReady, besides ReasonReady, ReasonProgressing, ReasonUnschedulable, ReasonHostSilent and ReasonDeleting.
const (
	// ReasonWaitingForCluster means that the cluster does not exist, or cannot run pods yet.
	ReasonWaitingForCluster = "WaitingForCluster"
	// ReasonSecretMissing means that a Secret, or a key of one, is not there.
	ReasonSecretMissing = "SecretMissing"
	// ReasonImageMissing means that an image cannot be pulled.
	ReasonImageMissing = "ImageMissing"
	// ReasonCrashLoop means that a container keeps ending, or cannot be started.
	ReasonCrashLoop = "CrashLoop"
	// ReasonConflict means that something else has the App's name in the cluster, or one of its ports.
	ReasonConflict = "Conflict"
	// ReasonRefused means that the App is past a limit, or that the cluster's API refuses what it becomes.
	ReasonRefused = "Refused"
)

// FinalizerRemove keeps a deleted App until its cluster has removed what it made, or cannot be reached.
const FinalizerRemove = "muster.dev/remove"

// AppStatus is an app as it is.
type AppStatus struct {
	// ObservedGeneration is the generation that the conditions are about.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// ClusterUID is the Cluster that the app has been given to. The App is deleted with it.
	ClusterUID types.UID `json:"clusterUID,omitempty"`
	// ReadyReplicas is the number of pods that get traffic.
	ReadyReplicas int32 `json:"readyReplicas,omitempty"`
	// Endpoints are the addresses that the app can be reached at.
	Endpoints []AppEndpoint `json:"endpoints,omitempty"`
	// Conditions has Ready, and Reconciling or Stalled while that is not true.
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type"`
}

// AppEndpoint is one way to reach one port of an App.
type AppEndpoint struct {
	// Scope says from where the address can be reached.
	Scope Scope `json:"scope"`
	// Address is an IP address.
	Address string `json:"address"`
	// Host, if set, is the name that HTTP requests must carry.
	Host string `json:"host,omitempty"`
	// Port is the port at that address.
	Port int32 `json:"port"`
	// ContainerPort is the port that it leads to.
	ContainerPort int32 `json:"containerPort"`
	// Protocol is TCP or UDP.
	Protocol Protocol `json:"protocol"`
}

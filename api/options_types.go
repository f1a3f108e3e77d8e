package api

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
)

// ClusterOptions are a tenant's settings for the cluster's programs.
type ClusterOptions struct {
	// ExtraArgs are further flags for the cluster's programs.
	ExtraArgs ExtraArgs `json:"extraArgs,omitzero"`
	// Files are put in /etc/muster/files, for flags to name.
	Files []File `json:"files,omitempty" patchStrategy:"merge" patchMergeKey:"name"`
	// Registries say how to pull images, by the registry's name in them, such as docker.io. Each replaces the SiteConfig's of that name.
	Registries map[string]Registry `json:"registries,omitempty"`
	// Proxy is the HTTP proxy for image pulls and for the API servers. It replaces the SiteConfig's; {} means none.
	Proxy *Proxy `json:"proxy,omitempty"`
	// Storage says which StorageClasses the cluster is given.
	Storage Storage `json:"storage,omitzero"`
}

// ExtraArgs holds each program's flags by name, without the dashes. Those that Muster must own are refused.
type ExtraArgs struct {
	// Etcd are flags for etcd.
	Etcd map[string]string `json:"etcd,omitempty"`
	// APIServer are flags for kube-apiserver.
	APIServer map[string]string `json:"apiServer,omitempty"`
	// ControllerManager are flags for kube-controller-manager.
	ControllerManager map[string]string `json:"controllerManager,omitempty"`
	// Scheduler are flags for kube-scheduler.
	Scheduler map[string]string `json:"scheduler,omitempty"`
	// Kubelet are flags for every kubelet.
	Kubelet map[string]string `json:"kubelet,omitempty"`
	// KubeProxy are flags for kube-proxy.
	KubeProxy map[string]string `json:"kubeProxy,omitempty"`
}

// Program is one of a cluster's programs, under its name in extraArgs.
type Program string

// The programs that take flags and files.
const (
	ProgramEtcd              Program = "etcd"
	ProgramAPIServer         Program = "apiServer"
	ProgramControllerManager Program = "controllerManager"
	ProgramScheduler         Program = "scheduler"
	ProgramKubelet           Program = "kubelet"
	ProgramKubeProxy         Program = "kubeProxy"
)

// File is one key of a Secret, as a file on the hosts that run one program.
type File struct {
	// Name is the file's name in /etc/muster/files.
	Name string `json:"name"`
	// Secret is the name of a Secret in the cluster's namespace.
	Secret string `json:"secret"`
	// Key is the Secret's key; by default the same as name.
	Key string `json:"key,omitempty"`
	// Program reads the file, and is restarted when it changes. It is a key of extraArgs; by default apiServer.
	Program Program `json:"program,omitempty"`
}

// Registry says how to pull one registry's images.
type Registry struct {
	// Mirrors are URLs that are tried in order, before the registry itself.
	Mirrors []string `json:"mirrors,omitempty"`
	// CARef names a Secret whose key ca.crt holds further CAs to trust.
	CARef *SecretRef `json:"caRef,omitempty"`
	// AuthRef names a Secret with the keys username and password. They go to the mirrors, or without any to the registry.
	AuthRef *SecretRef `json:"authRef,omitempty"`
	// Tenants, in the SiteConfig, are those whose hosts get the login; "*" is all of them. Namespaces without a Tenant always do.
	Tenants []string `json:"tenants,omitempty" since:"2"`
}

// Proxy is an HTTP proxy.
type Proxy struct {
	// HTTP is the proxy's URL for http requests.
	HTTP string `json:"http,omitempty"`
	// HTTPS is the proxy's URL for https requests.
	HTTPS string `json:"https,omitempty"`
	// NoProxy are further names, domains, addresses and ranges to reach directly. The cluster's own and the site's ranges need no listing.
	NoProxy []string `json:"noProxy,omitempty"`
	// AuthRef names a Secret with the keys username and password.
	AuthRef *SecretRef `json:"authRef,omitempty"`
	// Tenants, in the SiteConfig, are those whose hosts get the login; "*" is all of them. Namespaces without a Tenant always do.
	Tenants []string `json:"tenants,omitempty" since:"2"`
}

// Storage says which StorageClasses a cluster is given.
type Storage struct {
	// Local is builtin, for the default StorageClass "local" on the nodes' own disks, or none.
	Local Provider `json:"local,omitempty"`
}

// NodeOptions are a tenant's settings for the nodes of one group. Gateways are not nodes, and take none.
type NodeOptions struct {
	// NodeLabels are kept on each of the group's Nodes.
	NodeLabels map[string]string `json:"nodeLabels,omitempty"`
	// Taints are kept on each of the group's Nodes.
	Taints []Taint `json:"taints,omitempty"`
	// Kubelet holds settings of the group's kubelets.
	Kubelet Kubelet `json:"kubelet,omitzero"`
	// RuntimeHandlers are further runtimes of the group's containerd, for RuntimeClasses to name.
	RuntimeHandlers []RuntimeHandler `json:"runtimeHandlers,omitempty" patchStrategy:"merge" patchMergeKey:"name" since:"2"`
}

// RuntimeHandler is a way to run containers, such as gVisor. Its programs must be on the hosts.
type RuntimeHandler struct {
	// Name is a RuntimeClass's handler.
	Name string `json:"name"`
	// Type is containerd's runtime type, such as io.containerd.runsc.v1; by default io.containerd.runc.v2.
	Type string `json:"type,omitempty"`
	// Shim is the path of the type's shim, if that is not among the host's programs.
	Shim string `json:"shim,omitempty"`
	// Options are the shim's, such as BinaryName or ConfigPath. Whole numbers, true and false reach it as such.
	Options map[string]string `json:"options,omitempty"`
	// PodAnnotations are patterns of the annotations that the runtime gets from a pod.
	PodAnnotations []string `json:"podAnnotations,omitempty"`
	// PrivilegedWithoutHostDevices keeps the host's devices from privileged containers, as a virtual machine needs.
	PrivilegedWithoutHostDevices bool `json:"privilegedWithoutHostDevices,omitempty"`
}

// Taint keeps pods that do not tolerate it off a node.
type Taint struct {
	// Key is like a label's.
	Key string `json:"key"`
	// Value is like a label's.
	Value string `json:"value,omitempty"`
	// Effect is NoSchedule, PreferNoSchedule or NoExecute.
	Effect corev1.TaintEffect `json:"effect"`
}

// Kubelet holds settings under their names in a KubeletConfiguration.
type Kubelet struct {
	// MaxPods is the most pods on a node; by default 110, or as many as its block has addresses for.
	MaxPods int32 `json:"maxPods,omitempty"`
	// PodPidsLimit is the most processes in a pod.
	PodPidsLimit int64 `json:"podPidsLimit,omitempty"`
	// SystemReserved is cpu, memory, ephemeral-storage and pid that are kept from pods for the operating system.
	SystemReserved map[string]resource.Quantity `json:"systemReserved,omitempty"`
	// KubeReserved is the same for the cluster's own programs. The cpu and memory that neither has are reserved by the host's size.
	KubeReserved map[string]resource.Quantity `json:"kubeReserved,omitempty"`
	// EvictionHard are thresholds by signal, such as memory.available: 500Mi. Other signals keep their defaults.
	EvictionHard map[string]string `json:"evictionHard,omitempty"`
	// AllowedUnsafeSysctls are the further kernel settings that pods may ask for, such as net.core.*.
	AllowedUnsafeSysctls []string `json:"allowedUnsafeSysctls,omitempty"`
	// Config holds any other fields of a KubeletConfiguration. Those that Muster must own are refused.
	Config *runtime.RawExtension `json:"config,omitempty" since:"2"`
	// ExtraArgs are flags. They take precedence over config and over spec.extraArgs.kubelet.
	ExtraArgs map[string]string `json:"extraArgs,omitempty"`
}

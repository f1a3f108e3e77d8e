package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Release pins the files of one Kubernetes version, and is named after it: v1.34.3, and for further revisions v1.34.3-r2 and so on.
// Managers serve the files to agents.
// +kubebuilder:object:root=true
type Release struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec lists the files.
	Spec ReleaseSpec `json:"spec"`
}

// ReleaseList is a list of Releases.
// +kubebuilder:object:root=true
type ReleaseList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Release `json:"items"`
}

// ReleaseSpec lists a Release's files.
type ReleaseSpec struct {
	// Files are single programs. Each architecture needs etcd, kube-apiserver, kube-controller-manager, kube-scheduler,
	// kubelet and kube-proxy. Without containerd, runc or CNI plugins, the host's own are used.
	Files []ReleaseFile `json:"files"`
	// Versions decide which steps a cluster may take, and whether its nodes are drained. `muster release add` reads them from the files.
	Versions ProgramVersions `json:"versions,omitzero" since:"2"`
}

// ProgramVersions are the versions of a Release's programs besides Kubernetes. Each is like v2.3.7, or empty if unknown.
type ProgramVersions struct {
	// Etcd is etcd's.
	Etcd string `json:"etcd,omitempty"`
	// Containerd is containerd's.
	Containerd string `json:"containerd,omitempty"`
	// Runc is runc's.
	Runc string `json:"runc,omitempty"`
	// CNI is the CNI plugins'.
	CNI string `json:"cni,omitempty"`
}

// ReleaseFile is one program for one architecture.
type ReleaseFile struct {
	// Name is the program's name, such as kubelet. A CNI plugin's starts with cni/.
	Name string `json:"name"`
	// Architecture is amd64 or arm64.
	Architecture string `json:"architecture"`
	// Digest is sha256: followed by 64 hexadecimal digits.
	Digest string `json:"digest"`
	// Size is the length in bytes.
	Size int64 `json:"size"`
}

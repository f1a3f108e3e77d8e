package api

import "slices"

// RequiredPrograms returns the programs that a Release must hold for each of its architectures.
func RequiredPrograms() []string {
	return []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy"}
}

// Architectures returns, in order, the architectures that the Release has files for.
func (r *Release) Architectures() []string {
	var all []string
	for _, file := range r.Spec.Files {
		all = append(all, file.Architecture)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// ByFile returns the versions by the name of the file that each is read from.
func (v *ProgramVersions) ByFile() map[string]*string {
	return map[string]*string{"etcd": &v.Etcd, "containerd": &v.Containerd, "runc": &v.Runc, "cni/bridge": &v.CNI}
}

// SameFiles reports whether two Releases have exactly the same files for an architecture.
func (r *Release) SameFiles(other *Release, architecture string) bool {
	return slices.Equal(r.filesByName(architecture), other.filesByName(architecture))
}

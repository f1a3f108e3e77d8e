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

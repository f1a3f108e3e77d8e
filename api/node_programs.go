package api

import "slices"

// RuntimePrograms returns the programs that a node takes from its host unless its Release has them.
// A cluster with its own CNI needs fewer plugins.
func RuntimePrograms(ownCNI bool) []string {
	programs := []string{"containerd", "containerd-shim-runc-v2", "ctr", "runc", "cni/loopback"}
	if ownCNI {
		return programs
	}
	return append(programs, "cni/bridge", "cni/host-local", "cni/portmap")
}

// LeavesToHosts returns the RuntimePrograms that the Release lacks, by architecture.
func (r *Release) LeavesToHosts(ownCNI bool) map[string][]string {
	left := map[string][]string{}
	for _, architecture := range r.Architectures() {
		left[architecture] = RuntimePrograms(ownCNI)
	}
	for _, file := range r.Spec.Files {
		left[file.Architecture] = slices.DeleteFunc(left[file.Architecture], func(name string) bool { return name == file.Name })
	}
	return left
}

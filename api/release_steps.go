package api

import (
	"fmt"
	"slices"

	"golang.org/x/mod/semver"
)

// The minor versions of Kubernetes that this build has settings for. kube-proxy's nftables mode is on from the first.
const (
	OldestKubernetes = "v1.31"
	NewestKubernetes = "v1.37"
)

// UnsupportedKubernetes says why this build cannot run a Kubernetes version, or returns "".
func UnsupportedKubernetes(version string) string {
	switch minor := semver.MajorMinor(version); {
	case semver.Compare(minor, OldestKubernetes) < 0:
		return fmt.Sprintf("this Muster has settings for Kubernetes %s to %s. Choose a newer version", OldestKubernetes, NewestKubernetes)
	case semver.Compare(minor, NewestKubernetes) > 0:
		return fmt.Sprintf("this Muster has settings for Kubernetes %s to %s. Choose an older version, or upgrade Muster first", OldestKubernetes, NewestKubernetes)
	}
	return ""
}

// Unsupported says why no cluster may take up the Release, or returns "".
func (r *Release) Unsupported() string {
	// containerd's own table of Kubernetes versions ends its older ones there.
	if containerd := r.Spec.Versions.Containerd; containerd != "" && semver.Compare(containerd, "v2.2.0") < 0 && semver.Compare(semver.MajorMinor(r.Name), "v1.36") >= 0 {
		return fmt.Sprintf("Kubernetes needs containerd v2.2 or later from v1.36 on, and this Release has %s. Add a revision with a newer one", containerd)
	}
	return UnsupportedKubernetes(r.Name)
}

// EtcdObjection says why one version of etcd cannot take over the data of another. It is empty if it can, or if either is unknown.
func EtcdObjection(from, to string) string {
	switch {
	case from == "" || to == "" || SameMinor(from, to) || SameMinor(NextMinor(from), to):
		return ""
	case semver.Compare(to, from) < 0:
		return fmt.Sprintf("etcd cannot go back a minor version, from %s to %s. Use a Release with etcd %s or %s", from, to, semver.MajorMinor(from), NextMinor(from))
	}
	return fmt.Sprintf("etcd cannot skip a minor version, from %s to %s. Move to a Release with etcd %s first, and wait until that has finished", from, to, NextMinor(from))
}

// containerdLeaps are the steps that containerd supports besides those to the next minor version: into version 2, and between its long-term releases.
var containerdLeaps = [][2]string{{"v1.6", "v2.0"}, {"v1.7", "v2.0"}, {"v1.7", "v2.3"}, {"v2.0", "v2.3"}}

// ContainerdStepsInPlace reports whether one version of containerd is known to take over the running pods of another.
func ContainerdStepsInPlace(from, to string) bool {
	return from != "" && to != "" &&
		(SameMinor(from, to) || SameMinor(NextMinor(from), to) || slices.Contains(containerdLeaps, [2]string{semver.MajorMinor(from), semver.MajorMinor(to)}))
}

// Objection says why a cluster that runs one Release cannot move to this one, Kubernetes' own skew aside, or returns "".
func (r *Release) Objection(from *Release) string {
	if why := r.Unsupported(); why != "" && !SameMinor(from.Name, r.Name) {
		return why
	}
	return EtcdObjection(from.Spec.Versions.Etcd, r.Spec.Versions.Etcd)
}

// KeepsPodsOf reports whether pods may stay on a node that moves from another Release to this one.
func (r *Release) KeepsPodsOf(from *Release) bool {
	was, is := from.Spec.Versions, r.Spec.Versions
	onward := func(from, to string) bool {
		return from != "" && to != "" && (SameMinor(from, to) || semver.Compare(to, from) > 0)
	}
	return r.sameAs(from, "kubelet") &&
		(r.sameAs(from, "containerd") || ContainerdStepsInPlace(was.Containerd, is.Containerd)) &&
		(r.sameAs(from, "runc") || onward(was.Runc, is.Runc)) &&
		(r.sameAs(from, "cni/bridge") || onward(was.CNI, is.CNI))
}

// sameAs reports whether two Releases have the same file for a program, or none, in each architecture that they share.
func (r *Release) sameAs(other *Release, program string) bool {
	return !slices.ContainsFunc(r.Architectures(), func(architecture string) bool {
		return slices.Contains(other.Architectures(), architecture) && r.digestOf(program, architecture) != other.digestOf(program, architecture)
	})
}

func (r *Release) digestOf(program, architecture string) string {
	for _, file := range r.Spec.Files {
		if file.Name == program && file.Architecture == architecture {
			return file.Digest
		}
	}
	return ""
}

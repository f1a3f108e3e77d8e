package simulated

import "slices"

// Voters returns the hosts that vote in a cluster's etcd, whatever its manager believes.
func (w *World) Voters(clusterUID string) (voters []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for host, votes := range w.cluster(clusterUID).etcd.votes {
		if votes {
			voters = append(voters, host)
		}
	}
	slices.Sort(voters)
	return voters
}

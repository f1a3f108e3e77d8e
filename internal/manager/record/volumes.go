package record

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// VolumesOf returns the data that a host holds, by the last word of its cluster's steward and of its own agent.
func VolumesOf(view store.View, allocation *Allocation, claim Claim) (volumes api.HostVolumes) {
	// After a restore a host may say that it holds the claim no more. A wipe names its claim, so it would erase nothing there.
	if unverified := UnverifiedHosts.Get(view, claim.Host); unverified != nil && unverified.Heard && (unverified.Holding == nil || unverified.Holding.Claim != claim.UID) {
		return volumes
	}
	if host := Hosts.Get(view, claim.Host); StatusIsAbout(host, claim) {
		volumes.Directories = host.Status.Volumes.Directories
	}
	if claim.IsNode() && store.Ask(view, func(view store.View) bool { return mayHaveVolumes(Observations.Get(view, allocation.Name), claim) }) {
		seen := Observations.Get(view, allocation.Name).Report.Volumes
		if volumes.Unknown = seen == nil; !volumes.Unknown {
			tied := seen.Hosts[claim.UID]
			volumes.Count, volumes.Names, volumes.Discarded = tied.Count, tied.Names, tied.Discarded
		}
	}
	return volumes
}

// mayHaveVolumes is false without an Observation, since the cluster has then never run.
func mayHaveVolumes(seen *Observation, claim Claim) bool {
	if seen == nil || seen.Report.Volumes == nil {
		return seen != nil
	}
	_, listed := seen.Report.Volumes.Hosts[claim.UID]
	return listed
}

// MayErase reports whether an order has given up a host's data.
func MayErase(view store.View, allocation *Allocation, claim Claim) bool {
	return claim.EraseVolumes || WipeOf(view, allocation, claim).Volumes == api.VolumesErase
}

// MustStay reports whether a host holds data that no order has given up.
func MustStay(view store.View, allocation *Allocation, claim Claim) bool {
	return VolumesOf(view, allocation, claim).Any() && !MayErase(view, allocation, claim)
}

// IsCovered reports whether a host is dead and holds data, and another host has joined beside it.
func IsCovered(view store.View, claim Claim) bool {
	return claim.IsKept() && claim.IsReplaced() && claim.IsStaying() && !IsConnected(Hosts.Get(view, claim.Host))
}

// weigh sums up what decides which hosts a cluster with kept ones should give up. It is empty for any other cluster.
func weigh(view store.View, allocation *Allocation) string {
	if !slices.ContainsFunc(allocation.Claims, func(c Claim) bool { return c.IsKept() }) {
		return ""
	}
	sum := sha256.New()
	for _, claim := range allocation.Claims {
		if host := Hosts.Get(view, claim.Host); host != nil && claim.IsNode() && claim.IsStaying() {
			fmt.Fprintln(sum, claim.Host, claim.IsKept(), claim.Replacement(), host.Status.Volumes.Any(), claim.IsKept() && IsConnected(host))
		}
	}
	return fmt.Sprintf("%.8x", sum.Sum(nil))
}

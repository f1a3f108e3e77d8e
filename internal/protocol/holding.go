package protocol

import (
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"slices"
)

// Holding is what a manager that was restored from a backup must know of the plan that a host follows. It has no secrets.
type Holding struct {
	// Plan is the Node's Digest.
	Plan       string `json:"plan"`
	Claim      string `json:"claim"`
	Cluster    string `json:"cluster"`
	ClusterUID string `json:"clusterUID"`
	Version    string `json:"version"`
	Standby    bool   `json:"standby,omitempty"`
	Self       Peer   `json:"self"`
	// Ranges are the cluster's pod and Service ranges, and its floating address.
	Ranges []netip.Prefix `json:"ranges,omitempty"`
	// Authority is a digest of what the cluster trusts.
	Authority     string   `json:"authority,omitempty"`
	ControlPlanes []string `json:"controlPlanes,omitempty"`
	// Peers come only from control-plane hosts, and Apps from the steward.
	Peers []string `json:"peers,omitempty"`
	Apps  []string `json:"apps,omitempty"`
}

// Holding returns nil for a nil Node.
func (n *Node) Holding() *Holding {
	if n == nil {
		return nil
	}
	h := &Holding{
		Plan: n.Digest, Claim: n.Claim, Cluster: n.Cluster, ClusterUID: n.ClusterUID, Version: n.Release.Version, Standby: n.Standby, Self: n.Self,
		Ranges: slices.Concat(n.Network.PodCIDRs, n.Network.ServiceCIDRs),
	}
	if n.Front != nil && n.Front.Address.IsValid() {
		h.Ranges = append(h.Ranges, netip.PrefixFrom(n.Front.Address, n.Front.Address.BitLen()))
	}
	if n.Authority != "" {
		sum := sha256.Sum256([]byte(n.Authority))
		h.Authority = hex.EncodeToString(sum[:16])
	}
	for _, peer := range n.Peers {
		if peer.IsControlPlane() {
			h.ControlPlanes = append(h.ControlPlanes, peer.Name)
		}
		if n.Self.IsControlPlane() {
			h.Peers = append(h.Peers, peer.Name)
		}
	}
	if n.Steward != nil {
		for _, app := range n.Steward.Apps {
			if !app.Remove {
				h.Apps = append(h.Apps, app.Name)
			}
		}
	}
	return h
}

package protocol

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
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
	// Ranges are the cluster's pod and Service ranges, its floating address and its Services' own.
	Ranges []netip.Prefix `json:"ranges,omitempty"`
	// Authority, Programs and Settings are digests: of what the cluster trusts, of the Release's files, and of the tenant's options.
	Authority string `json:"authority"`
	Programs  string `json:"programs"`
	Settings  string `json:"settings"`
	// Routers are the Digests of those that the host announces to.
	Routers []string `json:"routers,omitempty"`
	// Etcd is a control-plane host's etcd member, and Step is that of the steward's Orders.
	Etcd EtcdMembership `json:"etcd,omitzero"`
	Step int            `json:"step,omitempty"`
	// Peers come only from control-plane hosts, and Apps from the steward.
	Peers []string `json:"peers,omitempty"`
	Apps  []string `json:"apps,omitempty"`
	// Escrow is set by a host that keeps one.
	Escrow EscrowStamp `json:"escrow,omitzero"`
	// Unlisted is Trust's, or its first MaxUnlisted IDs. It is nil from an agent that is too old to keep any.
	Unlisted *Denials `json:"unlisted,omitempty"`
}

// MaxUnlisted keeps a report small. The next IDs follow once a plan lists these.
const MaxUnlisted = 500

// Holding returns nil for a nil Node.
func (n *Node) Holding() *Holding {
	if n == nil {
		return nil
	}
	h := &Holding{
		Plan: n.Digest, Claim: n.Claim, Cluster: n.Cluster, ClusterUID: n.ClusterUID, Version: n.Release.Version, Standby: n.Standby, Self: n.Self,
		Ranges:    slices.Concat(n.Network.PodCIDRs, n.Network.ServiceCIDRs),
		Authority: shortDigest(n.Authority), Programs: shortDigest(n.Release.Files), Settings: shortDigest(n.Options),
	}
	unlisted := n.Trust.Unlisted
	h.Unlisted = &Denials{Revoked: unlisted.Revoked[:min(len(unlisted.Revoked), MaxUnlisted)], Cutoffs: unlisted.Cutoffs}
	if n.Front != nil && n.Front.Address.IsValid() {
		h.Ranges = append(h.Ranges, netip.PrefixFrom(n.Front.Address, n.Front.Address.BitLen()))
	}
	for _, own := range n.Announce.Addresses {
		h.Ranges = append(h.Ranges, netip.PrefixFrom(own.Address, own.Address.BitLen()))
	}
	for _, router := range n.Announce.Routers {
		if router.Obstacle == "" {
			h.Routers = append(h.Routers, router.Digest())
		}
	}
	for _, peer := range n.Peers {
		if n.Self.IsControlPlane() {
			h.Peers = append(h.Peers, peer.Name)
		}
	}
	if plane := n.ControlPlane; plane != nil {
		h.Etcd = EtcdMembership{Off: plane.Etcd.Off, Data: plane.Etcd.Data, Members: plane.Etcd.Members}
	}
	if n.Steward != nil {
		h.Step = n.Steward.Orders.Step
		for _, app := range n.Steward.Apps {
			if !app.Remove {
				h.Apps = append(h.Apps, app.Name)
			}
		}
	}
	return h
}

// DigestOf names a value by its JSON. Such names are stored and compared across versions, so the result must never change.
func DigestOf(value any) string {
	encoded, _ := json.Marshal(value)
	return fmt.Sprintf("%.8x", sha256.Sum256(encoded))
}

// shortDigest is the same for all empty values, since a plan loses the difference on its way to the host.
func shortDigest[T any](value T) string {
	encoded, _ := json.Marshal(value)
	if slices.Contains([]string{`""`, "null", "[]", "{}"}, string(encoded)) {
		return ""
	}
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:8])
}

package protocol

import (
	"fmt"
	"net/netip"

	"github.com/muster/muster/api"
)

// Plan is all that a manager wants of one host. With neither Node nor Wipe it orders nothing:
// the host carries on with whatever it runs.
type Plan struct {
	// Address is the Host's spec.address, which picks the interface.
	Address netip.Addr `json:"address,omitzero"`
	Node    *Node      `json:"node,omitempty"`
	Wipe    *Wipe      `json:"wipe,omitempty"`
	// Cache is what an idle host fetches ahead of its next claim.
	Cache *Release `json:"cache,omitempty"`
	// Upgrade is set while the host is to replace its agent.
	Upgrade *AgentUpgrade `json:"upgrade,omitempty"`
}

// Wipe orders a host to erase one claim. A host that holds another claim erases nothing.
type Wipe struct {
	Claim string `json:"claim"`
	// Paths are erased as well. They replace Node.WipePaths, which a host that was off may have missed.
	Paths []string `json:"paths,omitempty"`
	// EraseVolumes gives up the host's local volumes. Without it, a host that has any erases nothing.
	EraseVolumes bool `json:"eraseVolumes,omitempty"`
}

// Release is a Release's files for one host.
type Release struct {
	Version string            `json:"version"`
	Files   []api.ReleaseFile `json:"files"`
}

// Node is a host's part in a cluster.
type Node struct {
	// Digest names the rest of the content. Reports quote it, so that a manager knows which plan they are about.
	Digest string `json:"digest"`
	// Claim is the claim's UID.
	Claim string `json:"claim"`
	// Cluster is namespace/name.
	Cluster    string  `json:"cluster"`
	ClusterUID string  `json:"clusterUID"`
	Release    Release `json:"release"`
	// Standby hosts fetch the Release and run nothing. Their plan has none of the fields after Self.
	Standby bool `json:"standby,omitempty"`
	Self    Peer `json:"self"`

	// Peers are all of the cluster's nodes and gateways, this one included, in the order of their names.
	Peers   []Peer  `json:"peers,omitempty"`
	Network Network `json:"network,omitzero"`
	// Authority is the cluster's CA, as PEM. Early in a rotation the old one follows it.
	Authority    string        `json:"authority,omitempty"`
	Trust        Trust         `json:"trust,omitzero"`
	ControlPlane *ControlPlane `json:"controlPlane,omitempty"`
	// Front is set on every host that is not a standby.
	Front   *Front   `json:"front,omitempty"`
	Steward *Steward `json:"steward,omitempty"`
	// Announce and AddOns are empty for a cluster that uses neither.
	Announce Announce    `json:"announce,omitzero"`
	AddOns   []AddOnFile `json:"addOns,omitempty"`
	// Options are the tenant's settings. A tier's programs also restart when its number in Restarts changes.
	Options  map[Tier]Options `json:"options,omitempty"`
	Restarts map[Tier]int     `json:"restarts,omitempty"`
	// WipePaths are what a wipe erases besides Muster's own.
	WipePaths []string `json:"wipePaths,omitempty"`
	// EraseVolumes is in no plan. An agent copies it from a Wipe, so that it outlasts a restart.
	EraseVolumes bool `json:"eraseVolumes,omitempty"`
	// Reboot, unless 0, has the host reboot once for each number.
	Reboot int `json:"reboot,omitempty"`
	// Halt, unless 0, has the host run nothing, so that its power may be cut. Each number lasts until the host's next boot.
	Halt int `json:"halt,omitempty"`
}

// Peer is one node or gateway of a cluster.
type Peer struct {
	Name  string `json:"name"`
	Group string `json:"group"`
	// Addresses are the host's, with prefix lengths: its main one first, then any of the other IP family.
	Addresses []netip.Prefix `json:"addresses"`
	PodCIDRs  []netip.Prefix `json:"podCIDRs,omitempty"`
	// Leaving nodes are drained and removed by the steward.
	Leaving bool `json:"leaving,omitempty"`
	// NoAPI is set on a control-plane host that is joining or leaving etcd, and so runs no API server.
	NoAPI bool `json:"noAPI,omitempty"`
}

// ServesAPI reports whether the node runs an API server.
func (p Peer) ServesAPI() bool { return p.IsControlPlane() && !p.NoAPI }

// IsControlPlane reports whether the node is of the group that runs etcd and the API.
func (p Peer) IsControlPlane() bool { return p.Group == api.ControlPlaneGroup }

// IsGateway reports whether the host only forwards. It is no node, and has no PodCIDRs.
func (p Peer) IsGateway() bool { return p.Group == api.GatewaysGroup }

// Address returns the host's main address.
func (p Peer) Address() netip.Addr { return p.Addresses[0].Addr() }

// AddressLike returns the host's address of the same family as another, or an invalid one.
func (p Peer) AddressLike(other netip.Addr) netip.Prefix {
	for _, address := range p.Addresses {
		if address.Addr().Is4() == other.Is4() {
			return address
		}
	}
	return netip.Prefix{}
}

// Network is a cluster's ranges, each with the cluster's first IP family first.
type Network struct {
	PodCIDRs     []netip.Prefix `json:"podCIDRs"`
	ServiceCIDRs []netip.Prefix `json:"serviceCIDRs"`
	APIPort      uint16         `json:"apiPort"`
	// OwnCNI and OwnProxy mean that the tenant brings that part.
	OwnCNI   bool `json:"ownCNI,omitempty"`
	OwnProxy bool `json:"ownProxy,omitempty"`
}

// ControlPlane is what only control-plane hosts get.
type ControlPlane struct {
	EtcdAuthority       string `json:"etcdAuthority"`
	FrontProxyAuthority string `json:"frontProxyAuthority"`
	// ServiceAccountKey and EncryptionKey must be the same on every API server, so the manager makes them.
	ServiceAccountKey string `json:"serviceAccountKey"`
	EncryptionKey     []byte `json:"encryptionKey"`
	// OtherTokenKeys are public keys, as PEM, whose tokens are accepted too. OtherEncryptionKeys only decrypt.
	OtherTokenKeys      []string `json:"otherTokenKeys,omitempty"`
	OtherEncryptionKeys [][]byte `json:"otherEncryptionKeys,omitempty"`
	// ServingNames are the names and addresses that the API server's certificate must have.
	ServingNames []string       `json:"servingNames"`
	Etcd         EtcdMembership `json:"etcd"`
}

// EncryptionKeys returns all keys for Secrets. The first encrypts.
func (c *ControlPlane) EncryptionKeys() [][]byte {
	return append([][]byte{c.EncryptionKey}, c.OtherEncryptionKeys...)
}

// Version is equal for two Nodes exactly when they order the same. An older agent saves a plan's digest, and not the fields
// that it does not know, so the digest alone would keep those from it after its upgrade.
func (n *Node) Version() string {
	version := n.Digest
	if n.Options[TierNode].NeedNewAgent() {
		version += " with all options"
	}
	if n.Announce.Serial != 0 || len(n.Announce.Routers)+len(n.Announce.SitePorts)+len(n.AddOns) > 0 {
		version += fmt.Sprint(" with traffic ", n.Announce.SitePorts)
	}
	if plane := n.ControlPlane; plane != nil {
		return fmt.Sprint(version, " ", n.Trust.Epoch, " ", len(plane.OtherEncryptionKeys))
	}
	return version
}

// Steward is what only the steward gets.
type Steward struct {
	// Manifests are YAML to apply, in order.
	Manifests []Manifest `json:"manifests,omitempty"`
	// Prune says that Manifests has all of a template's, so that add-ons which it lacks have left the template.
	Prune   bool     `json:"prune,omitempty"`
	Apps    []App    `json:"apps,omitempty"`
	Orders  Orders   `json:"orders,omitzero"`
	Inside  Inside   `json:"inside,omitzero"`
	Answers []Answer `json:"answers,omitempty"`
	AddOns  AddOns   `json:"addOns,omitzero"`
	// Revision is higher than that of any earlier steward of the cluster. It is in no digest.
	Revision uint64 `json:"revision,omitempty"`
}

// Manifest is one key of a Secret that spec.manifests names.
type Manifest struct {
	// Source is secret/key, for messages.
	Source string `json:"source"`
	YAML   []byte `json:"yaml"`
	// IsAddOn marks one from the cluster's template. Its objects' health is reported, and they go when it does.
	IsAddOn bool `json:"addOn,omitempty"`
}

// Summary is short, and equal for two plans exactly when they order the same.
func (p Plan) Summary() string {
	summary := p.Address.String()
	if p.Node != nil {
		summary += " node " + p.Node.Version()
	}
	if p.Wipe != nil {
		summary += fmt.Sprintf(" wipe %s %q %t", p.Wipe.Claim, p.Wipe.Paths, p.Wipe.EraseVolumes)
	}
	if p.Upgrade != nil {
		summary += " upgrade " + p.Upgrade.Order
	}
	if p.Cache != nil {
		summary += " cache " + p.Cache.Version
		for _, file := range p.Cache.Files {
			summary += file.Digest[max(0, len(file.Digest)-6):]
		}
	}
	return summary
}

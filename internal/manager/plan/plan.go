// Package plan works out each host's plan from the records. It does no I/O, so every manager arrives at the same plan.
package plan

import (
	"net/netip"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// ForHost returns one host's plan. For many hosts of one cluster, ForCluster is cheaper.
func ForHost(view store.View, name string) protocol.Plan {
	if allocation, claim := record.HolderOf(view, name); allocation != nil {
		return ForCluster(view, allocation).Plan(*claim)
	}
	plan := protocol.Plan{Address: wantedAddress(view, name), Upgrade: agentUpgradeFor(view, name)}
	host, newest := record.Hosts.Get(view, name), record.NewestRelease(view)
	if host != nil && newest != nil && host.Status.Phase == api.HostAvailable {
		if release := filesFor(newest, host.Status.Facts.Architecture, true); len(release.Files) > 0 {
			plan.Cache = &release
		}
	}
	return plan
}

func wantedAddress(view store.View, name string) (address netip.Addr) {
	if host := record.Hosts.Get(view, name); host != nil {
		address, _ = netip.ParseAddr(host.Spec.Address)
	}
	return address
}

// Cluster holds what the plans of one cluster's hosts share.
type Cluster struct {
	view        store.View
	allocation  *record.Allocation
	cluster     *api.Cluster
	release     *api.Release
	authorities *record.ClusterAuthorities
	peers       []protocol.Peer
	peersDigest string
	front       *protocol.Front
	routers     *record.Routers
	addOns      *protocol.AddOns
	addOnsFrom  *api.Release
}

// ForCluster prepares the plans of an allocation's hosts.
func ForCluster(view store.View, allocation *record.Allocation) *Cluster {
	c := &Cluster{
		view: view, allocation: allocation, cluster: record.ClusterOf(view, allocation),
		release: record.Releases.Get(view, allocation.Version), authorities: record.Authorities.Get(view, allocation.Name),
	}
	for _, claim := range allocation.Claims {
		if claim.IsActive() {
			c.peers = append(c.peers, peerOf(claim))
		}
	}
	c.addOnsFrom = c.addOnRelease()
	return c
}

// Plan returns a host's plan. If a record that it needs is missing, the plan orders nothing.
func (c *Cluster) Plan(claim record.Claim) protocol.Plan {
	plan := protocol.Plan{Address: claim.Addresses[0].Addr(), Upgrade: agentUpgradeFor(c.view, claim.Host)}
	switch {
	case claim.IsWiping():
		plan.Wipe = &protocol.Wipe{
			Claim: claim.UID, Paths: record.WipeOf(c.view, c.allocation, claim).Paths, EraseVolumes: record.MayErase(c.view, c.allocation, claim),
		}
	case c.cluster != nil && c.release != nil && c.authorities != nil:
		plan.Node = c.node(claim)
	}
	return plan
}

func (c *Cluster) node(claim record.Claim) *protocol.Node {
	node := &protocol.Node{
		Claim: claim.UID, Cluster: c.allocation.Cluster, ClusterUID: c.allocation.Name, Standby: claim.IsStandby(), Self: peerOf(claim),
	}
	if !c.setUp(node, claim) {
		return nil
	}
	if claim.IsStandby() {
		node.Digest = protocol.DigestOf(node)
		return node
	}
	network := c.cluster.InEffect().Network
	node.Authority = c.authorities.Cluster.Certificate
	node.Network = protocol.Network{
		PodCIDRs: record.Prefixes(c.allocation.Pods), ServiceCIDRs: record.Prefixes(c.allocation.Services),
		APIPort: uint16(network.APIPort()), OwnCNI: network.CNI == api.ProviderNone, OwnProxy: network.KubeProxy == api.ProviderNone,
	}
	node.Front, node.Announce, node.AddOns = c.frontFor(claim), c.announceFor(claim), c.addOnFiles(claim)
	node.WipePaths = record.WipeOf(c.view, c.allocation, claim).Paths
	if claim.IsControlPlane() {
		node.ControlPlane = &protocol.ControlPlane{
			EtcdAuthority: c.authorities.Etcd.Certificate, FrontProxyAuthority: c.authorities.FrontProxy.Certificate,
			ServingNames: c.servingNames(claim), Etcd: c.membershipOf(claim),
		}
		if !c.addKeys(node.ControlPlane, claim) {
			return nil
		}
		if claim.Host == c.allocation.Steward {
			manifests, incomplete := Manifests(c.view, c.cluster)
			node.Steward = &protocol.Steward{Manifests: manifests, Inside: c.inside(), Apps: c.apps(), Orders: c.orders(), Answers: c.answers(), AddOns: *c.addOns}
			node.Steward.Prune = c.cluster.Status.Template != nil && incomplete == nil
		}
	}
	c.addTrust(node)
	// The peers are hashed once for the cluster; hashing them for each host would be quadratic.
	if c.peersDigest == "" {
		c.peersDigest = protocol.DigestOf(c.peers)
	}
	node.Digest = c.peersDigest + claim.UpdateSince().UTC().Format(time.RFC3339Nano)
	node.Digest, node.Peers = protocol.DigestOf(node), c.peers
	c.addSitePorts(node)
	c.completeSteward(node)
	c.addSnapshotOrder(node)
	c.endFounding(node)
	c.addEpoch(node)
	return node
}

func (c *Cluster) servingNames(claim record.Claim) []string {
	names := []string{
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local",
		c.allocation.Services[0].Prefix.Addr().Next().String(),
	}
	endpoint := c.cluster.InEffect().Network.Endpoint
	switch c.allocation.Mode {
	case api.EndpointFloating:
		names = append(names, c.allocation.Floating.String())
	case api.EndpointExternal:
		names = append(names, endpoint.Address)
	}
	return slices.Concat(names, localNames(claim), endpoint.ExtraSANs)
}

func peerOf(claim record.Claim) protocol.Peer {
	return protocol.Peer{
		Name: claim.Host, Group: claim.Group, Addresses: claim.Addresses, PodCIDRs: claim.PodCIDRs, Leaving: claim.IsLeaving(),
		NoAPI: claim.IsControlPlane() && !claim.ServesAPI(),
	}
}

func filesFor(release *api.Release, architecture string, controlPlane bool) protocol.Release {
	picked := protocol.Release{Version: release.Name}
	for _, file := range release.Spec.Files {
		if file.Architecture == architecture && !api.IsAddOn(file.Name) && (controlPlane || protocol.TierOf(file.Name) == protocol.TierNode) {
			picked.Files = append(picked.Files, file)
		}
	}
	return picked
}

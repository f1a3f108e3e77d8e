package record

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/rollout"
)

// Allocations are named after their cluster's UID, so a new cluster under an old name inherits nothing.
// Only the functions in transitions.go write them.
var Allocations = ReadOnly[*Allocation](allocations)

var allocations = declare[Allocation](store.Kind{Name: "allocations", Spans: allocationSpans, Indexes: []*store.Index{allocationsByNamespace}})

// Allocation is all that one cluster holds. It outlives the Cluster for as long as a host's wipe is unconfirmed.
type Allocation struct {
	metav1.ObjectMeta `json:"metadata"`

	// Cluster is the Cluster's key.
	Cluster string `json:"cluster"`
	// Tenant is the UID of the last Tenant that the cluster has had, if any, and LeastWipe is that Tenant's. Both outlive it.
	Tenant    types.UID     `json:"tenant,omitempty"`
	LeastWipe api.LeastWipe `json:"leastWipe,omitzero"`
	// Version is the Release that the cluster runs, or is on its way to.
	Version string `json:"version"`
	// Pods and Services have one range for each IP family, in the same order.
	Pods     []Range `json:"pods"`
	Services []Range `json:"services"`
	// LastBlocks is the block given last in each pod range. The search for the next starts after it.
	LastBlocks []netip.Prefix `json:"lastBlocks,omitempty"`
	// Claims are in the order of their hosts' names.
	Claims []Claim `json:"members"`
	// Mode is the endpoint's, and Floating is valid when that is api.EndpointFloating.
	Mode     api.EndpointMode `json:"mode"`
	Floating netip.Addr       `json:"floating,omitzero"`
	// Routed is set if Floating goes by BGP, and so is tied to no subnet.
	Routed bool `json:"routed,omitempty"`
	// Addresses' slices are replaced, never written through.
	Addresses ServiceAddresses `json:"serviceAddresses,omitzero"`
	// GatewaysOnly is set while gateways do all the forwarding, and the control-plane hosts none.
	GatewaysOnly bool `json:"relieved,omitempty"`
	// Wipe is the Cluster's last, for hosts that return after it has gone.
	Wipe api.Wipe `json:"wipe,omitzero"`

	rollout.Progress
	// Reboot is the last spec.rollout.reboot that was counted.
	Reboot string `json:"reboot,omitempty"`

	storedAllocation
}

// HasRestarted reports whether every active host has restarted its programs since Restarts was last raised, and is well again.
func (a *Allocation) HasRestarted() bool {
	return !slices.ContainsFunc(a.Claims, func(c Claim) bool {
		return c.IsActive() && c.IsStaying() && (c.IsUpdating() || c.Runs.Node.Restarts != a.Restarts ||
			c.IsControlPlane() && (c.Runs.API.Restarts != a.Restarts || c.Runs.Controllers.Restarts != a.Restarts))
	})
}

// Range is one of a cluster's address ranges.
type Range struct {
	Prefix netip.Prefix `json:"prefix"`
	// Private marks a default range, which any number of clusters have to themselves. All others are unique across the site.
	Private bool `json:"private,omitempty"`
}

// Claim is one host's place in a cluster.
type Claim struct {
	Host  string `json:"host"`
	UID   string `json:"claim"`
	Group string `json:"group"`
	// Addresses are the host's when it was claimed. Certificates and etcd's membership name them.
	Addresses    []netip.Prefix `json:"addresses"`
	Architecture string         `json:"architecture"`
	PodCIDRs     []netip.Prefix `json:"podCIDRs,omitempty"`
	// EraseVolumes is the order that gives up the host's data. It lapses if the host turns out to stay.
	EraseVolumes bool `json:"eraseVolumes,omitempty"`
	// Drain is its tenant's order to empty the Node. Unlike the Host's spec.drain, it ends with the claim.
	Drain bool `json:"drain,omitempty"`
	// TenantAsked is set while the order to replace the host is its tenant's, who may then take it back.
	TenantAsked bool `json:"tenantAsked,omitempty"`

	rollout.State
}

// IsNode reports whether the host runs Kubernetes.
func (c Claim) IsNode() bool { return c.IsActive() && c.Group != api.GatewaysGroup }

// IsControlPlane reports whether the host is a node of the group that runs etcd and the API.
func (c Claim) IsControlPlane() bool { return c.IsNode() && c.Group == api.ControlPlaneGroup }

// ClaimOn returns a host's claim, or nil.
func (a *Allocation) ClaimOn(host string) *Claim {
	i, found := slices.BinarySearchFunc(a.Claims, host, func(c Claim, host string) int { return strings.Compare(c.Host, host) })
	if !found {
		return nil
	}
	return &a.Claims[i]
}

// Edit returns a copy whose fields and claims may be assigned to.
func (a *Allocation) Edit() *Allocation {
	edited := *a
	edited.Claims = slices.Clone(a.Claims)
	edited.LastBlocks = slices.Clone(a.LastBlocks)
	return &edited
}

// Prefixes returns the ranges' prefixes.
func Prefixes(ranges []Range) []netip.Prefix {
	prefixes := make([]netip.Prefix, len(ranges))
	for i, r := range ranges {
		prefixes[i] = r.Prefix
	}
	return prefixes
}

// AllocationFor returns what a cluster holds, or nil.
func AllocationFor(view store.View, cluster *api.Cluster) *Allocation {
	return Allocations.Get(view, string(cluster.UID))
}

// ClusterOf returns the Cluster that an allocation is for, or nil once that is gone.
func ClusterOf(view store.View, allocation *Allocation) *api.Cluster {
	if cluster := Clusters.Get(view, allocation.Cluster); cluster != nil && string(cluster.UID) == allocation.Name {
		return cluster
	}
	return nil
}

// HolderOf returns the allocation that holds a host and the host's claim in it, or nils.
func HolderOf(view store.View, host string) (*Allocation, *Claim) {
	for owner := range view.Owners(hostSpan(host)) {
		allocation := Allocations.Get(view, owner.Key)
		return allocation, allocation.ClaimOn(host)
	}
	return nil, nil
}

// ChangedClaims returns the hosts whose claims differ between two versions of an allocation, either of which may be nil.
func ChangedClaims(before, after *Allocation) []string {
	before, after = cmp.Or(before, &Allocation{}), cmp.Or(after, &Allocation{})
	var hosts []string
	for _, old := range before.Claims {
		if after.ClaimOn(old.Host) == nil {
			hosts = append(hosts, old.Host)
		}
	}
	for _, now := range after.Claims {
		if old := before.ClaimOn(now.Host); old == nil || !old.equal(&now) {
			hosts = append(hosts, now.Host)
		}
	}
	return hosts
}

func (c *Claim) equal(other *Claim) bool {
	return c.State == other.State && c.UID == other.UID && c.Group == other.Group && c.Architecture == other.Architecture &&
		c.EraseVolumes == other.EraseVolumes && c.Drain == other.Drain && c.TenantAsked == other.TenantAsked &&
		slices.Equal(c.Addresses, other.Addresses) && slices.Equal(c.PodCIDRs, other.PodCIDRs)
}

// Strings returns prefixes as the API shows them.
func Strings(prefixes []netip.Prefix) []string {
	var texts []string
	for _, prefix := range prefixes {
		texts = append(texts, prefix.String())
	}
	return texts
}

// IsStayingGateway reports whether the host is a gateway that is not on its way out.
func (c Claim) IsStayingGateway() bool {
	return c.Group == api.GatewaysGroup && !c.IsStandby() && c.IsStaying()
}

// CanForward reports whether a host could do the front's job: it is on the subnet of the floating address, if that is tied to one.
func (a *Allocation) CanForward(claim Claim) bool {
	return !a.Floating.IsValid() || a.Routed || slices.ContainsFunc(claim.Addresses, func(own netip.Prefix) bool { return own.Contains(a.Floating) })
}

package record

import (
	"cmp"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/rollout"
)

// Allocations are named after their cluster's UID, so a new cluster under an old name inherits nothing.
var Allocations = declare[Allocation](store.Kind{Name: "allocations", Spans: allocationEntries})

// Allocation is all that one cluster holds. It outlives the Cluster for as long as a host's wipe is unconfirmed.
type Allocation struct {
	metav1.ObjectMeta `json:"metadata"`

	// Cluster is the Cluster's key.
	Cluster string `json:"cluster"`
	// Tenant is the UID of the last Tenant that the cluster has had, if any, and LeastWipe is that Tenant's. Both outlive it.
	Tenant    types.UID     `json:"tenant,omitempty"`
	LeastWipe api.LeastWipe `json:"leastWipe,omitzero"`
	// Generation is that of the spec that the members were last placed for.
	Generation int64 `json:"generation"`
	// Weighed is what Weigh returned then.
	Weighed string `json:"weighed,omitempty"`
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
	// GatewaysOnly is set while gateways do all the forwarding, and the control-plane hosts none.
	GatewaysOnly bool `json:"relieved,omitempty"`
	// Wipe is the Cluster's last, for hosts that return after it has gone.
	Wipe api.Wipe `json:"wipe,omitzero"`

	rollout.Progress
	// Reboot is the last spec.rollout.reboot that was counted.
	Reboot string `json:"reboot,omitempty"`
	// Snapshot is the one that has been ordered and has not arrived, and Restore the rebuilding of etcd that is under way.
	Snapshot *SnapshotOrder `json:"snapshot,omitempty"`
	Restore  *Rebuild       `json:"restore,omitempty"`
	// SavedFor is the version for whose upgrade a snapshot has been taken.
	SavedFor string `json:"savedFor,omitempty"`
	// Recount is when the steward of a deleted cluster was asked for a last look at its volumes.
	Recount time.Time `json:"recount,omitzero"`
}

// Rebuild has etcd rebuilt by the member whose data has the number Seated.
type Rebuild struct {
	EtcdData int              `json:"seated"`
	From     protocol.Restore `json:"from"`
}

// SnapshotOrder asks the steward for a Snapshot.
type SnapshotOrder struct {
	Name  string            `json:"name"`
	Cause api.SnapshotCause `json:"cause"`
	// Since is when it was ordered, or last seen arriving.
	Since time.Time `json:"since"`
}

// HasRestarted reports whether every active member has restarted its programs since Restarts was last raised, and is well again.
func (a *Allocation) HasRestarted() bool {
	return !slices.ContainsFunc(a.Claims, func(c Claim) bool {
		return c.IsActive() && c.Stage == "" && (c.Turn != "" || c.Runs.Node.Restarts != a.Restarts ||
			c.IsControlPlane() && (c.Runs.API.Restarts != a.Restarts || c.Runs.Controllers.Restarts != a.Restarts))
	})
}

// Range is one of a cluster's address ranges.
type Range struct {
	Prefix netip.Prefix `json:"prefix"`
	// Private marks a default range, which any number of clusters have to themselves. All others are unique across the site.
	Private bool `json:"private,omitempty"`
}

// Stage is how far a member is on its way out; empty for one that stays.
type Stage string

// The stages, in order.
const (
	// Draining members wait for the steward to take them out of etcd and remove their Node.
	Draining Stage = "Draining"
	// Wiping members have the order to wipe. They are dropped when the agent confirms it.
	Wiping Stage = "Wiping"
)

// Claim is one host's claim.
type Claim struct {
	Host    string `json:"host"`
	UID     string `json:"claim"`
	Group   string `json:"group"`
	Standby bool   `json:"standby,omitempty"`
	// Addresses are the host's when it was claimed. Certificates and etcd's membership name them.
	Addresses    []netip.Prefix `json:"addresses"`
	Architecture string         `json:"architecture"`
	PodCIDRs     []netip.Prefix `json:"podCIDRs,omitempty"`
	Stage        Stage          `json:"stage,omitempty"`
	// EraseVolumes is the order that gives up the host's data. It lapses if the host turns out to stay.
	EraseVolumes bool `json:"eraseVolumes,omitempty"`
	// Drain is its tenant's order to empty the Node. Unlike the Host's spec.drain, it ends with the claim.
	Drain bool `json:"drain,omitempty"`
	// TenantAsked is set while the order to replace the host is its tenant's, who may then take it back.
	TenantAsked bool `json:"tenantAsked,omitempty"`

	rollout.State
}

// IsNode reports whether the member runs Kubernetes.
func (c Claim) IsNode() bool { return c.IsActive() && c.Group != api.GatewaysGroup }

// IsActive reports whether the member runs anything: it is a node or a gateway.
func (c Claim) IsActive() bool { return !c.Standby && c.Stage != Wiping }

// IsControlPlane reports whether the member is a node of the group that runs etcd and the API.
func (c Claim) IsControlPlane() bool { return c.IsNode() && c.Group == api.ControlPlaneGroup }

// ClaimOn returns a host's entry, or nil.
func (a *Allocation) ClaimOn(host string) *Claim {
	i, found := slices.BinarySearchFunc(a.Claims, host, func(c Claim, host string) int { return strings.Compare(c.Host, host) })
	if !found {
		return nil
	}
	return &a.Claims[i]
}

// Edit returns a copy whose fields and members may be assigned to.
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

// HolderOf returns the allocation that holds a host and the host's entry in it, or nils.
func HolderOf(view store.View, host string) (*Allocation, *Claim) {
	for owner := range view.Owners(hostSpan(host)) {
		allocation := Allocations.Get(view, owner.Key)
		return allocation, allocation.ClaimOn(host)
	}
	return nil, nil
}

// DropClaim frees a host and its blocks. Only a confirmed wipe or an operator's word justifies it.
// The host remembers whom it served, and an allocation goes with its last member.
func DropClaim(tx *store.Tx, allocation *Allocation, host string) error {
	if claim := allocation.ClaimOn(host); claim != nil {
		if err := rememberService(tx, allocation, *claim); err != nil {
			return err
		}
	}
	edited := allocation.Edit()
	edited.Claims = slices.DeleteFunc(edited.Claims, func(c Claim) bool { return c.Host == host })
	if len(edited.Claims) == 0 || ClusterOf(tx, allocation) == nil || ClusterOf(tx, allocation).DeletionTimestamp != nil {
		PruneOptions(tx, edited, nil)
	}
	if len(edited.Claims) > 0 {
		return Allocations.Put(tx, edited)
	}
	Allocations.Delete(tx, allocation.Name)
	Authorities.Delete(tx, allocation.Name)
	Observations.Delete(tx, allocation.Name)
	Publications.Delete(tx, allocation.Name)
	return nil
}

// ChangedClaims returns the hosts whose entries differ between two versions of an allocation, either of which may be nil.
func ChangedClaims(before, after *Allocation) []string {
	before, after = cmp.Or(before, &Allocation{}), cmp.Or(after, &Allocation{})
	var hosts []string
	for _, old := range before.Claims {
		if after.ClaimOn(old.Host) == nil {
			hosts = append(hosts, old.Host)
		}
	}
	for _, now := range after.Claims {
		if !reflect.DeepEqual(before.ClaimOn(now.Host), &now) {
			hosts = append(hosts, now.Host)
		}
	}
	return hosts
}

// Strings returns prefixes as the API shows them.
func Strings(prefixes []netip.Prefix) []string {
	var texts []string
	for _, prefix := range prefixes {
		texts = append(texts, prefix.String())
	}
	return texts
}

// IsStayingGateway reports whether the member is a gateway that is not on its way out.
func (c Claim) IsStayingGateway() bool {
	return c.Group == api.GatewaysGroup && !c.Standby && c.Stage == ""
}

// CanForward reports whether a member could do the front's job: it is on the subnet of the floating address, if there is one.
func (a *Allocation) CanForward(claim Claim) bool {
	return !a.Floating.IsValid() || slices.ContainsFunc(claim.Addresses, func(own netip.Prefix) bool { return own.Contains(a.Floating) })
}

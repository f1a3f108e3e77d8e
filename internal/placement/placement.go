// Package placement decides which hosts a cluster gets. It does no I/O: a snapshot goes in, and
// assignments or a refusal come out.
//
// All groups are solved together as a minimum-cost flow, so a placement is found whenever one exists.
// Among those that exist it prefers, in this order: an even control plane, even workers, hosts that the tenant has used,
// hosts that are reserved for it, hosts that have their group's image, hosts that are switched on, common hosts over scarce ones, and earlier names. A control plane that names no spread is
// spread over zones, and then over racks.
package placement

import (
	"fmt"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster/muster/api"
)

// Request is a cluster's wishes and a snapshot of the site.
type Request struct {
	// Cluster is namespace/name.
	Cluster string
	Groups  []api.WorkerGroup
	// Held is what the cluster holds now. These hosts stay even if they no longer match their group.
	Held []Assignment
	// Architectures are those of the Release; nil means any.
	Architectures []string
	// HostPrograms are those that a node must have installed because the Release lacks them, by architecture.
	HostPrograms map[string][]string
	// ImageArchitectures has that of each Image that a group names.
	ImageArchitectures map[string]string
	// Hosts is the whole site in name order. Place does not change it.
	Hosts []*api.Host
	// Free, if set, is where new hosts come from, and Hosts need have only those of Held. That changes no placement, and is much
	// faster. But it cannot account for every host: a refusal has no Message or AfterWipes, and Explain does nothing.
	// It refuses whenever one of Ranges is a part of a free host's subnet, or such a host has no subnet.
	Free *Free
	// Taken says whether any cluster holds a host, since status may lag. Nil trusts status.
	Taken func(host string) (phase api.HostPhase, taken bool)
	// TenantUID is that of the namespace's Tenant, if it has one.
	TenantUID string
	// TrustWipes lets a host go to this tenant whoever it served before.
	TrustWipes bool
	// ReuseFirst prefers the hosts that the tenant has used even to an even spread.
	ReuseFirst bool
	// Permitted, if set, limits every group to the hosts that the tenant may use.
	Permitted labels.Selector
	// NeedsIPv4 and NeedsIPv6 limit every group to the hosts with such an address.
	NeedsIPv4, NeedsIPv6 bool
	// Floating, if valid, limits the groups named in Front to hosts whose subnet has that address.
	Floating netip.Addr
	Front    []string
	// Ranges are the cluster's for pods and Services, as far as they are settled. A host that they would cut off does not fit.
	Ranges []netip.Prefix
	// Explain fills in Result.Rejected, which costs a string for each host and group.
	Explain bool
}

// Assignment is a host's place in a cluster.
type Assignment struct {
	Host    string
	Group   string
	Standby bool
}

// Result is a placement or a refusal.
type Result struct {
	Feasible bool
	// Assignments has every host that the cluster is to have, by group, active hosts first, then by name. Held
	// hosts that it lacks are to be released. When not Feasible it claims nothing: it is Held after
	// the releases and promotions that the request implies.
	Assignments []Assignment
	// Rejected is filled in only for Request.Explain.
	Rejected []api.Rejection
	// Message is the refusal. It counts every host once and ends with a next step.
	Message string
	// AfterWipes is true when the request will be feasible once the hosts now being wiped or installed are Available.
	AfterWipes bool
}

// Place works out which hosts the cluster is to have.
func Place(request Request) Result {
	if request.Free != nil && request.Free.splitBy(request.Ranges) {
		return Result{Assignments: request.Held}
	}
	site := newSite(&request)
	groups, err := newGroups(&request, site)
	if err != nil {
		return Result{Assignments: request.Held, Message: fmt.Sprintf("cluster %q %v.", shortName(request.Cluster), err)}
	}
	chosen, feasible := solve(groups, site, false)
	result := Result{Feasible: feasible}
	for i, g := range groups {
		var fresh []*api.Host
		if feasible {
			fresh = chosen[i]
		}
		result.Assignments = append(result.Assignments, g.assign(fresh)...)
	}
	if feasible && !request.Explain || request.Free != nil {
		return result
	}
	judge := newJudge(groups, site, chosen)
	if request.Explain {
		result.Rejected = judge.rejections()
	}
	if !feasible {
		if site.anyWiping() {
			_, result.AfterWipes = solve(groups, site, true)
		}
		result.Message = judge.refusal(request.Cluster, result.AfterWipes)
	}
	return result
}

// Mismatch says which of its group's own demands a host does not meet, or returns "".
func Mismatch(spec *api.WorkerGroup) func(*api.Host) string {
	g, err := newGroup(spec, nil)
	return func(h *api.Host) string {
		if err != nil || h == nil {
			return ""
		}
		switch _, v := g.match(h); v {
		case mismatched, shortOfCPU, shortOfMemory:
			return new(judge).reason(g, h, v)
		default:
			return ""
		}
	}
}

// Wants returns a test for the hosts that could matter to a request that was refused, whatever their state or subnet.
// It keeps nothing of the request's Hosts.
func Wants(request Request) func(*api.Host) bool {
	request.Hosts, request.Free, request.Floating, request.Ranges = nil, nil, netip.Addr{}, nil
	groups, _ := newGroups(&request, newSite(&request))
	seen := map[string]bool{}
	groups = slices.DeleteFunc(groups, func(g *group) bool {
		demands := fmt.Sprint(g.selector, g.milliCPU, g.memory, g.spreadKey, " ", g.image)
		needless := g.need() == 0 || seen[demands]
		seen[demands], g.kept = seen[demands] || !needless, nil
		return needless
	})
	return func(h *api.Host) bool {
		return slices.ContainsFunc(groups, func(g *group) bool {
			_, v := g.match(h)
			return v == fits || v == noSpreadLabel || h.Status.Phase == api.HostPending
		})
	}
}

// Plan describes the result of a request for people, but for the hosts that the cluster would give up.
func (r Result) Plan(cluster string, groups []api.WorkerGroup) api.Plan {
	plan := api.Plan{Cluster: cluster, Feasible: r.Feasible, Message: r.Message, Groups: []api.PlanGroup{}, Rejected: append([]api.Rejection{}, r.Rejected...)}
	for _, spec := range groups {
		group := api.PlanGroup{Name: spec.Name, Active: []string{}, Standby: []string{}}
		for _, a := range r.Assignments {
			switch {
			case a.Group != spec.Name:
			case a.Standby:
				group.Standby = append(group.Standby, a.Host)
			default:
				group.Active = append(group.Active, a.Host)
			}
		}
		plan.Groups = append(plan.Groups, group)
	}
	return plan
}

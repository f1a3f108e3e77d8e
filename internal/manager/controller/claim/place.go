package claim

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/ipam"
	"github.com/muster/muster/internal/manager/addressing"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/placement"
)

func (p *proposal) request(view store.View, groups []api.WorkerGroup, held []placement.Assignment) (placement.Request, error) {
	request := placement.Request{
		Cluster: store.KeyOf(p.cluster), Groups: groups, Held: held, Architectures: p.release.Architectures(),
		TenantUID: record.TenantUID(view, p.cluster.Namespace), TrustWipes: record.TrustsWipes(view), Explain: p.explain,
		HostPrograms: p.release.LeavesToHosts(p.cluster.InEffect().Network.CNI == api.ProviderNone),
	}
	if p.tenant != nil && p.tenant.Spec.HostSelector != nil {
		var err error
		if request.Permitted, err = metav1.LabelSelectorAsSelector(p.tenant.Spec.HostSelector); err != nil {
			return request, fmt.Errorf("the hostSelector of Tenant %s is invalid; have an administrator correct it", p.tenant.Name)
		}
	}
	request.ImageArchitectures = map[string]string{}
	for _, group := range groups {
		if group.Image == "" {
			continue
		}
		if image := record.Images.Get(view, group.Image); image != nil {
			request.ImageArchitectures[group.Image] = image.Spec.Architecture
		}
	}
	families := addressing.NeededFamilies(view, p.cluster)
	request.NeedsIPv4, request.NeedsIPv6 = slices.Contains(families, ipam.IPv4), slices.Contains(families, ipam.IPv6)
	request.Front = p.cluster.InEffect().FrontGroups()
	if p.held != nil {
		if request.Ranges = addressing.RangesOf(p.held); !p.held.Routed {
			request.Floating = p.held.Floating
		}
	}
	return request, nil
}

// place chooses hosts. A floating address ties the hosts that may hold it to one subnet, so the two are chosen together;
// but only a cluster that asks for one is bent to a subnet, since that can cost it its spread over racks.
func (p *proposal) place(view store.View, request placement.Request) placement.Result {
	spec := p.cluster.InEffect()
	if result := p.placeAsBefore(view, request); result.Feasible {
		return result
	}
	free := p.try(view, request)
	if p.held != nil || !free.Feasible || spec.Network.Endpoint.WantedMode() != api.EndpointFloating {
		return free
	}

	var front [][]netip.Prefix
	var claims []record.Claim
	for _, assignment := range free.Assignments {
		if slices.Contains(request.Front, assignment.Group) {
			front = append(front, addressesOf(record.Hosts.Get(view, assignment.Host)))
			claims = append(claims, record.Claim{Host: assignment.Host, Addresses: front[len(front)-1]})
		}
	}
	hasAddress := func(subnet netip.Prefix) bool { return addressing.FloatingIn(view, p.cluster, subnet).IsValid() }
	if slices.ContainsFunc(addressing.SharedSubnets(front), hasAddress) || addressing.MayRoute(view, p.cluster, claims) {
		return free
	}
	// If no subnet will do, the claim of the free placement is refused, with the reason.
	best := free
	for _, subnet := range subnetsOf(view) {
		if request.Floating = addressing.FloatingIn(view, p.cluster, subnet); !request.Floating.IsValid() {
			continue
		}
		if bent := p.try(view, request); bent.Feasible {
			return bent
		} else if bent.AfterWipes {
			best = bent
		}
	}
	return best
}

// try asks the index of free hosts. Only a refusal or an explanation, which account for every host, need the whole site.
func (p *proposal) try(view store.View, request placement.Request) placement.Result {
	if !p.explain {
		indexed := request
		indexed.Free = p.free
		for _, held := range request.Held {
			if host := record.Hosts.Get(view, held.Host); host != nil {
				indexed.Hosts = append(indexed.Hosts, host)
			}
		}
		slices.SortFunc(indexed.Hosts, func(a, b *api.Host) int { return strings.Compare(a.Name, b.Name) })
		if result := placement.Place(indexed); result.Feasible {
			return result
		}
	}
	request.Hosts = slices.Collect(record.Hosts.All(view))
	request.Taken = func(host string) (api.HostPhase, bool) { return holding(view, host) }
	return placement.Place(request)
}

func subnetsOf(view store.View) []netip.Prefix {
	var subnets []netip.Prefix
	for host := range record.Hosts.All(view) {
		for _, address := range addressesOf(host) {
			subnets = append(subnets, address.Masked())
		}
	}
	slices.SortFunc(subnets, netip.Prefix.Compare)
	return slices.Compact(subnets)
}

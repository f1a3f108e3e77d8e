package placement

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api"
)

// audit gives every host one verdict for each group, in the light of what the solver chose.
type audit struct {
	site   *site
	groups []*group
	// owner is the group that keeps or chose a host.
	owner map[string]*group
	// load counts a group's kept and chosen hosts in each domain.
	load map[*group]map[domain]int
	// missing is the number of hosts that a group could not get.
	missing map[*group]int
}

func newAudit(groups []*group, site *site, chosen [][]*api.Host) *audit {
	a := &audit{site: site, groups: groups, owner: map[string]*group{}, load: map[*group]map[domain]int{}, missing: map[*group]int{}}
	for i, g := range groups {
		a.load[g], a.missing[g] = crowdingOf(g.kept).all, g.need()-len(chosen[i])
		for _, m := range g.kept {
			a.owner[m.name] = g
		}
		for _, h := range chosen[i] {
			value, _ := g.match(h)
			a.owner[h.Name] = g
			a.load[g][domain{value, true}]++
		}
	}
	return a
}

func (a *audit) verdict(g *group, h *api.Host) verdict {
	owner := a.owner[h.Name]
	if owner == g {
		return fits
	}
	if v := a.site.availability(h, false); v != fits {
		if owner != nil {
			return otherGroup
		}
		return v
	}
	if _, v := g.match(h); v != fits || a.missing[g] == 0 {
		return v
	}
	if !a.wouldHelp(g, h) {
		return domainFull
	}
	return otherGroup
}

// wouldHelp reports whether the group could take the host, were it free.
func (a *audit) wouldHelp(g *group, h *api.Host) bool {
	value, v := g.match(h)
	return v == fits && a.load[g][domain{value, true}] < g.mostInOneDomain
}

func (a *audit) rejections() []api.Rejection {
	var rejected []api.Rejection
	for _, g := range a.groups {
		for _, h := range a.site.Hosts {
			if v := a.verdict(g, h); v != fits {
				rejected = append(rejected, api.Rejection{Host: h.Name, Group: g.name, Reason: a.reason(g, h, v)})
			}
		}
	}
	return rejected
}

// reason is a verdict with the particulars of one host.
func (a *audit) reason(g *group, h *api.Host, v verdict) string {
	facts := h.Status.Facts
	var detail string
	switch v {
	case otherGroup:
		return "needed by group " + a.owner[h.Name].name
	case mismatched:
		detail = g.selector.String()
	case shortOfCPU:
		detail = fmt.Sprintf("has %s, needs %s", &facts.CPU, resource.NewMilliQuantity(g.milliCPU, resource.DecimalSI))
	case shortOfMemory:
		detail = fmt.Sprintf("has %s, needs %s", &facts.Memory, resource.NewQuantity(g.memory, resource.BinarySI))
	case wrongArchitecture:
		detail = fmt.Sprintf("is %s, the release has %s", facts.Architecture, strings.Join(g.architectures, " and "))
	case domainFull:
		detail = fmt.Sprintf("%s=%s already has %d", g.spreadKey, h.Labels[g.spreadKey], a.load[g][domain{h.Labels[g.spreadKey], true}])
	case reserved:
		detail = h.Spec.Tenant
	case servedAnother:
		detail = ptr.Deref(h.Status.LastServed, api.LastServed{}).Namespace
	case failedCheck:
		detail = condition(h, api.HostChecksPassed).Message
	case badCredentials:
		detail = condition(h, api.HostBMCReady).Message
	default:
	}
	if detail == "" {
		return g.phrase(v)
	}
	return g.phrase(v) + ": " + detail
}

package placement

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api"
)

// judge gives every host one verdict for each group, in the light of what the solver chose.
type judge struct {
	site   *site
	groups []*group
	// owner is the group that keeps or chose a host.
	owner map[string]*group
	// load counts a group's kept and chosen hosts in each domain.
	load map[*group]map[domain]int
	// missing is the number of hosts that a group could not get.
	missing map[*group]int
}

func newJudge(groups []*group, site *site, chosen [][]*api.Host) *judge {
	j := &judge{site: site, groups: groups, owner: map[string]*group{}, load: map[*group]map[domain]int{}, missing: map[*group]int{}}
	for i, g := range groups {
		j.load[g], j.missing[g] = crowdingOf(g.kept).all, g.need()-len(chosen[i])
		for _, m := range g.kept {
			j.owner[m.name] = g
		}
		for _, h := range chosen[i] {
			value, _ := g.match(h)
			j.owner[h.Name] = g
			j.load[g][domain{value, true}]++
		}
	}
	return j
}

func (j *judge) verdict(g *group, h *api.Host) verdict {
	owner := j.owner[h.Name]
	if owner == g {
		return fits
	}
	if v := j.site.availability(h, false); v != fits {
		if owner != nil {
			return otherGroup
		}
		return v
	}
	if _, v := g.match(h); v != fits || j.missing[g] == 0 {
		return v
	}
	if !j.wouldHelp(g, h) {
		return domainFull
	}
	return otherGroup
}

// wouldHelp reports whether the group could take the host, were it free.
func (j *judge) wouldHelp(g *group, h *api.Host) bool {
	value, v := g.match(h)
	return v == fits && j.load[g][domain{value, true}] < g.mostInOneDomain
}

func (j *judge) rejections() []api.Rejection {
	var rejected []api.Rejection
	for _, g := range j.groups {
		for _, h := range j.site.Hosts {
			if v := j.verdict(g, h); v != fits {
				rejected = append(rejected, api.Rejection{Host: h.Name, Group: g.name, Reason: j.reason(g, h, v)})
			}
		}
	}
	return rejected
}

// reason is a verdict with the particulars of one host.
func (j *judge) reason(g *group, h *api.Host, v verdict) string {
	facts := h.Status.Facts
	var detail string
	switch v {
	case otherGroup:
		return "needed by group " + j.owner[h.Name].name
	case mismatched:
		detail = g.selector.String()
	case shortOfCPU:
		detail = fmt.Sprintf("has %s, needs %s", &facts.CPU, resource.NewMilliQuantity(g.milliCPU, resource.DecimalSI))
	case shortOfMemory:
		detail = fmt.Sprintf("has %s, needs %s", &facts.Memory, resource.NewQuantity(g.memory, resource.BinarySI))
	case wrongArchitecture:
		detail = fmt.Sprintf("is %s, the release has %s", facts.Architecture, strings.Join(g.architectures, " and "))
	case noRuntime:
		detail = strings.Join(g.missingPrograms(&facts), ", ")
	case cutOff:
		detail = g.cutsOff(h)
	case domainFull:
		detail = fmt.Sprintf("%s=%s already has %d", g.spreadKey, h.Labels[g.spreadKey], j.load[g][domain{h.Labels[g.spreadKey], true}])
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

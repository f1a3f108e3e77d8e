package placement

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster/muster/api"
)

// group is one group's demands, and the held hosts that it keeps.
type group struct {
	name                 string
	active, total        int
	selector             labels.Selector // nil matches every host
	permitted            labels.Selector // likewise
	floating             netip.Addr      // if valid, a host's subnet must have it
	needsIPv4, needsIPv6 bool
	ranges               []netip.Prefix
	milliCPU             int64
	memory               int64
	architectures        []string
	image, imageIsFor    string // the Image's name and its architecture
	hostPrograms         map[string][]string
	spreadKey            string // empty without a spread
	spreadsByDefault     bool
	mostInOneDomain      int
	removeFirst          []string
	kept                 []claim
}

func newGroups(request *Request, site *site) ([]*group, error) {
	groups := make([]*group, len(request.Groups))
	wanted := 0
	for i := range request.Groups {
		g, err := newGroup(&request.Groups[i], request.Architectures)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(groups[:i], func(other *group) bool { return other.name == g.name }) {
			return nil, fmt.Errorf("has two groups named %q. Rename one", g.name)
		}
		g.permitted, g.needsIPv4, g.needsIPv6 = request.Permitted, request.NeedsIPv4, request.NeedsIPv6
		if g.name != api.GatewaysGroup {
			g.hostPrograms = request.HostPrograms
		}
		g.ranges, g.imageIsFor = request.Ranges, request.ImageArchitectures[g.image]
		if slices.Contains(request.Front, g.name) {
			g.floating = request.Floating
		}
		for _, a := range request.Held {
			if a.Group == g.name {
				g.kept = append(g.kept, g.newClaim(a.Host, site.find(a.Host), a.Standby))
			}
		}
		g.releaseExcess()
		groups[i] = g
		wanted += g.total
	}
	if wanted > api.MaxClusterHosts {
		return nil, fmt.Errorf("asks for %d hosts, and a cluster holds at most %d. Lower its counts", wanted, api.MaxClusterHosts)
	}
	return groups, nil
}

func newGroup(spec *api.WorkerGroup, architectures []string) (*group, error) {
	if spec.Count < 0 || spec.Standby < 0 {
		return nil, fmt.Errorf("has a negative count in group %q. Use 0 or more", spec.Name)
	}
	cpu, memory := api.Capped(spec.Minimum.CPU), api.Capped(spec.Minimum.Memory)
	g := &group{
		name:          spec.Name,
		active:        int(spec.Count),
		total:         int(spec.Count) + int(spec.Standby),
		milliCPU:      cpu.MilliValue(),
		memory:        memory.Value(),
		architectures: architectures,
		image:         spec.Image,
		removeFirst:   spec.RemoveFirst,
	}
	g.mostInOneDomain = g.total
	if spec.Spread != nil && spec.Spread.Key != "" {
		g.spreadKey = spec.Spread.Key
		if spec.Spread.Max > 0 {
			g.mostInOneDomain = int(spec.Spread.Max)
		}
	}
	g.spreadsByDefault = g.spreadKey == "" && g.name == api.ControlPlaneGroup && g.total > 1
	if spec.Selector != nil {
		var err error
		if g.selector, err = metav1.LabelSelectorAsSelector(spec.Selector); err != nil {
			return nil, fmt.Errorf("has a bad selector in group %q: %w. Correct it", spec.Name, err)
		}
	}
	return g, nil
}

// need is the number of hosts that the group must claim.
func (g *group) need() int { return g.total - len(g.kept) }

// match judges the host's own properties, whoever holds it. A group without a spread has one domain, "".
func (g *group) match(h *api.Host) (domain string, v verdict) {
	facts := &h.Status.Facts
	switch {
	case g.permitted != nil && !g.permitted.Matches(labels.Set(h.Labels)):
		return "", notPermitted
	case g.floating.IsValid() && !slices.ContainsFunc(h.Status.Addresses, g.sharesSubnet):
		return "", otherSubnet
	case g.selector != nil && !g.selector.Matches(labels.Set(h.Labels)):
		return "", mismatched
	case g.architectures != nil && facts.Architecture != "" && !slices.Contains(g.architectures, facts.Architecture):
		return "", wrongArchitecture
	case len(g.missingPrograms(facts)) > 0:
		return "", noRuntime
	case g.needsIPv4 && lacksFamily(h, "."), g.needsIPv6 && lacksFamily(h, ":"):
		return "", wrongFamily
	case g.cutsOff(h) != "":
		return "", cutOff
	case g.milliCPU > 0 && facts.CPU.MilliValue() < g.milliCPU:
		return "", shortOfCPU
	case g.memory > 0 && facts.Memory.Value() < g.memory:
		return "", shortOfMemory
	case g.imageIsFor != "" && facts.Architecture != "" && facts.Architecture != g.imageIsFor:
		return "", unfitForImage
	case g.image != "" && h.Status.OS == nil:
		return "", notInstalled
	case g.image != "" && h.Spec.BMC == nil:
		return "", noBMC
	}
	if d := g.domainOf(h); d.known {
		return d.value, fits
	}
	return "", noSpreadLabel
}

// imageOf returns the Image that Muster has installed on a host, or "".
func imageOf(h *api.Host) string {
	if h.Status.OS == nil {
		return ""
	}
	return h.Status.OS.Image
}

// missingPrograms returns what neither the host nor the Release has.
func (g *group) missingPrograms(facts *api.HostFacts) (missing []string) {
	for _, name := range facts.Lacks {
		if slices.Contains(g.hostPrograms[facts.Architecture], name) {
			missing = append(missing, name)
		}
	}
	return missing
}

// cutsOff says what a host would lose to the cluster's ranges, or returns "".
func (g *group) cutsOff(h *api.Host) string {
	if what, address, in := h.Status.CutOffBy(g.ranges); what != "" {
		return fmt.Sprintf("%s %s is in %s", what, address, in)
	}
	return ""
}

func (g *group) sharesSubnet(address string) bool { return subnetOf(address).Contains(g.floating) }

// subnetOf returns the invalid Prefix for a subnet of one address, which has no room for a floating one.
func subnetOf(address string) netip.Prefix {
	subnet, err := netip.ParsePrefix(address)
	if err != nil || subnet.IsSingleIP() {
		return netip.Prefix{}
	}
	return subnet.Masked()
}

// lacksFamily tells a family by the separator in its addresses. A host that has not reported any is taken to have both.
func lacksFamily(h *api.Host, separator string) bool {
	addresses := h.Status.Addresses
	return len(addresses) > 0 && !slices.ContainsFunc(addresses, func(a string) bool { return strings.Contains(a, separator) })
}

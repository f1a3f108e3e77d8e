package placement

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/api"
)

// A control plane that names no spread goes by the first of each of these labels that a host has.
var (
	zoneLabels = []string{corev1.LabelTopologyZone, "zone"}
	rackLabels = []string{"topology.kubernetes.io/rack", "rack", "sip.airshipit.org/rack"}
)

// domainOf returns a host's failure domain. Under the default spread that is zone/rack, and hosts that lack a label
// count as being in one place, since nothing says that they are not.
func (g *group) domainOf(h *api.Host) domain {
	switch {
	case g.spreadKey != "":
		value, labelled := h.Labels[g.spreadKey]
		return domain{value, labelled}
	case g.spreadsByDefault:
		return domain{firstLabel(h, zoneLabels) + "/" + firstLabel(h, rackLabels), true}
	}
	return domain{known: true}
}

func firstLabel(h *api.Host, keys []string) string {
	for _, key := range keys {
		if value := h.Labels[key]; value != "" {
			return value
		}
	}
	return ""
}

// zone is empty but under the default spread: no label's value has a slash.
func (d domain) zone() string {
	if zone, _, found := strings.Cut(d.value, "/"); found {
		return zone
	}
	return ""
}

// inZone adds up the counts of a zone's domains.
func inZone(counts map[domain]int, zone string) (n int) {
	for d, count := range counts {
		if d.zone() == zone {
			n += count
		}
	}
	return n
}

// emptierZoneFirst orders two domains by how many of the counted hosts their zones have.
func emptierZoneFirst(counts map[domain]int, a, b domain) int {
	if a.zone() == b.zone() {
		return 0
	}
	return cmp.Compare(inZone(counts, a.zone()), inZone(counts, b.zone()))
}

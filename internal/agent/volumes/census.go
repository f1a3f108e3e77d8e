package volumes

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/muster/muster/internal/protocol"
)

// Holder is one of a cluster's hosts that could hold data.
type Holder struct {
	// Claim is the UID of the host's claim.
	Claim string
	// Node is nil while the host has none.
	Node *corev1.Node
	// Departing hosts are leaving, or would if they held no data.
	Departing bool
}

// Census returns the volumes that are tied to each host, by its claim. hosts are by name.
func Census(volumes []*corev1.PersistentVolume, hosts map[string]Holder) map[string]protocol.TiedVolumes {
	finder, claims := holderFinder{hosts: hosts, byLabel: map[string]map[string][]string{}}, map[string]Holder{}
	for _, host := range hosts {
		claims[host.Claim] = host
	}
	tied, lasting := map[string]protocol.TiedVolumes{}, map[string][]string{}
	for _, volume := range volumes {
		name, claim := dataName(volume), volume.Labels[LabelClaim]
		if name == "" && (!isOurs(volume) || !isDiscarded(volume)) {
			continue
		}
		// One of an earlier claim on a host of the same name went with that host's wipe.
		if claim == "" || !isOurs(volume) {
			claim = hosts[finder.holderOf(volume)].Claim
		}
		if claim == "" || claims[claim].Claim == "" {
			continue
		}
		on := tied[claim]
		switch {
		case name == "":
			on.Discarded++
		case outlastsReinstall(volume, claims[claim].Node):
			on.Count, on.Lasting, lasting[claim] = on.Count+1, on.Lasting+1, append(lasting[claim], name)
		default:
			on.Count, on.Names = on.Count+1, append(on.Names, name)
		}
		tied[claim] = on
	}
	for claim, on := range tied {
		slices.Sort(on.Names)
		slices.Sort(lasting[claim])
		on.Names = append(on.Names, lasting[claim]...)
		on.Names = on.Names[:min(len(on.Names), protocol.NamesPerHost(len(tied)))]
		tied[claim] = on
	}
	return tied
}

// dataName returns what a tenant must delete to give up a volume's data, or "" if there is none to keep.
func dataName(volume *corev1.PersistentVolume) string {
	switch phase, claim := volume.Status.Phase, volume.Spec.ClaimRef; {
	case phase == corev1.VolumeReleased || phase == corev1.VolumeFailed:
		if volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain {
			return "PersistentVolume " + volume.Name
		}
	// A claim's UID is there from the moment of provisioning, a little before the phase says Bound.
	case claim != nil && (claim.UID != "" || phase == corev1.VolumeBound):
		return claim.Namespace + "/" + claim.Name
	}
	return ""
}

// holderFinder holds a volume's affinity only against the Nodes that it could match, so that a census does not cost volumes times Nodes.
type holderFinder struct {
	hosts map[string]Holder
	// byLabel has, for each label that some volume asks about, the hosts with each value.
	byLabel map[string]map[string][]string
}

// holderOf returns the host without which a volume could not be reached, or "".
// Of several that are all departing it is the first, so that one copy of a replicated volume stays.
func (f holderFinder) holderOf(volume *corev1.PersistentVolume) string {
	if volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
		return ""
	}
	required := volume.Spec.NodeAffinity.Required
	selector := nodeaffinity.NewLazyErrorNodeSelector(required)
	var matching []string
	for _, term := range required.NodeSelectorTerms {
		for _, name := range f.candidates(term) {
			if node := f.hosts[name].Node; node == nil || slices.Contains(matching, name) {
				continue
			} else if matches, _ := selector.Match(node); !matches {
				continue
			}
			if matching = append(matching, name); len(matching) > 1 && (!f.hosts[name].Departing || !f.hosts[matching[0]].Departing) {
				return ""
			}
		}
	}
	if len(matching) > 0 {
		return slices.Min(matching)
	}
	return f.named(required)
}

func (f holderFinder) candidates(term corev1.NodeSelectorTerm) (names []string) {
	for _, field := range term.MatchFields {
		if field.Operator == corev1.NodeSelectorOpIn {
			return field.Values
		}
	}
	i := slices.IndexFunc(term.MatchExpressions, func(e corev1.NodeSelectorRequirement) bool { return e.Operator == corev1.NodeSelectorOpIn })
	if i < 0 {
		return slices.Collect(maps.Keys(f.hosts))
	}
	key := term.MatchExpressions[i].Key
	if f.byLabel[key] == nil {
		f.byLabel[key] = map[string][]string{}
		for name, host := range f.hosts {
			if host.Node != nil {
				f.byLabel[key][host.Node.Labels[key]] = append(f.byLabel[key][host.Node.Labels[key]], name)
			}
		}
	}
	for _, value := range term.MatchExpressions[i].Values {
		names = append(names, f.byLabel[key][value]...)
	}
	return names
}

// named is for an affinity that matches no Node. A Node that was deleted has lost its drivers' labels, whose value is the host's name.
func (f holderFinder) named(required *corev1.NodeSelector) string {
	for _, term := range required.NodeSelectorTerms {
		for _, requirement := range slices.Concat(term.MatchFields, term.MatchExpressions) {
			for _, value := range requirement.Values {
				if _, is := f.hosts[value]; is && requirement.Operator == corev1.NodeSelectorOpIn {
					return value
				}
			}
		}
	}
	return ""
}

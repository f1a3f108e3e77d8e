package api

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// The labels that Muster keeps on a Host from its facts. Users cannot set them.
const (
	LabelVendor           = "muster.dev/vendor"
	LabelModel            = "muster.dev/model"
	LabelDisks            = "muster.dev/disks"
	LabelDiskType         = "muster.dev/disk-type"
	LabelAccelerator      = "muster.dev/accelerator"
	LabelAcceleratorModel = "muster.dev/accelerator-model"
	LabelAccelerators     = "muster.dev/accelerators"
	LabelSwitch           = "muster.dev/switch"
)

// FactLabels returns the keys that HostFacts.Labels may have.
func FactLabels() []string {
	return []string{LabelVendor, LabelModel, LabelDisks, LabelDiskType, LabelAccelerator, LabelAcceleratorModel, LabelAccelerators, LabelSwitch}
}

// Labels returns what a group can select and spread on. What the facts do not say has no label.
func (f *HostFacts) Labels() map[string]string {
	labels := map[string]string{LabelVendor: labelValue(f.Vendor), LabelModel: labelValue(f.Model)}
	disks := 0
	for _, disk := range f.Disks {
		if !disk.IsLocal() {
			continue
		}
		kind := "ssd"
		if disk.Rotational {
			kind = "hdd"
		}
		if disks++; disks > 1 && kind != labels[LabelDiskType] {
			kind = "mixed"
		}
		labels[LabelDisks], labels[LabelDiskType] = strconv.Itoa(disks), kind
	}
	if len(f.Accelerators) > 0 {
		most := f.Accelerators[0]
		labels[LabelAccelerator], labels[LabelAcceleratorModel] = labelValue(most.Vendor), labelValue(most.Model)
		labels[LabelAccelerators] = labelValue(strconv.Itoa(int(most.Count)))
	}
	var switches []string
	for _, nic := range f.NICs {
		if nic.Neighbor != nil {
			switches = append(switches, labelValue(nic.Neighbor.System))
		}
	}
	// Hosts on one pair of switches get the same value, however each is cabled.
	if len(switches) > 0 {
		labels[LabelSwitch] = slices.Min(switches)
	}
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	return labels
}

var notInLabels = regexp.MustCompile(`[^a-z0-9._]+`)

// labelValue makes "Dell Inc." dell-inc.
func labelValue(text string) string {
	value := strings.TrimLeft(notInLabels.ReplaceAllString(strings.ToLower(text), "-"), "-._")
	return strings.TrimRight(value[:min(len(value), validation.LabelValueMaxLength)], "-._")
}

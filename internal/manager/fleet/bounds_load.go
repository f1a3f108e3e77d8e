package fleet

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

func boundLoad(load *protocol.Load) {
	if load == nil {
		return
	}
	load.Needless, load.Placed = boundNames(load.Needless), boundNames(load.Placed)
	load.Pending = slices.DeleteFunc(first(load.Pending, protocol.MaxDemands), func(d protocol.Demand) bool {
		encoded, _ := json.Marshal([]any{d.Selectors, d.Tolerations})
		return len(encoded) > 2*protocol.MaxDemandBytes || d.Count <= 0
	})
	for i := range load.Pending {
		d := &load.Pending[i]
		d.Key, d.Pod = clip(d.Key, 32), boundName(d.Pod)
		d.On, d.Unused, d.Crowded = boundNames(d.On), boundNames(d.Unused), boundNames(d.Crowded)
		boundAmounts(d.Requests)
	}
	const mostGroups, mostLabels = 100, 16
	keepFew(load.Groups, mostGroups)
	for _, model := range load.Groups {
		boundAmounts(model.Overhead)
		boundAmounts(model.Extended)
		keepFew(model.Labels, mostLabels)
		for key, value := range model.Labels {
			model.Labels[key] = clip(value, 63)
		}
	}
}

func boundNames(names []string) []string {
	names = first(names, protocol.MaxGrowth)
	for i, name := range names {
		names[i] = boundName(name)
	}
	return names
}

func boundAmounts(amounts protocol.Amounts) {
	// Nothing overflows when that is multiplied by a node's pods.
	const largest = 1 << 62 / (4 * api.MaxClusterHosts)
	keepFew(amounts, 8)
	for name, amount := range amounts {
		amounts[name] = min(max(amount, 0), largest)
	}
}

// keepFew keeps the first of the short keys.
func keepFew[K ~string, V any, M ~map[K]V](entries M, most int) {
	for i, key := range slices.Sorted(maps.Keys(entries)) {
		if i >= most || len(key) > 128 {
			delete(entries, key)
		}
	}
}

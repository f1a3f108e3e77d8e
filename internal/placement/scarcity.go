package placement

import (
	"maps"
	"math"
	"slices"
)

type label struct{ key, value string }

// scarcities scores each lot by how much a later request could miss it: the information, in
// quarter bits, in its labels, architecture and size. A label that every host has adds nothing, and one
// that is different on every host, such as a serial number, adds the same to all. The ignored keys are
// those that the request spreads over.
func scarcities(free stock, ignored []string) []int32 {
	weights := make([]int32, len(free.traits))
	cpus, memories := map[int64]int32{}, map[int64]int32{}
	for _, l := range free.lots {
		m := &free.models[l.id]
		for _, trait := range m.traits {
			weights[trait] += int32(m.count)
		}
		cpus[m.cpus] += int32(m.count)
		memories[m.memory] += int32(m.count)
	}
	for trait, count := range weights {
		if weights[trait] = 0; count > 0 && !slices.Contains(ignored, free.traits[trait].key) {
			weights[trait] = information(int(count), free.total)
		}
	}
	weighSizes(cpus, free.total)
	weighSizes(memories, free.total)
	scores := make([]int32, len(free.lots))
	for i, l := range free.lots {
		m := &free.models[l.id]
		scores[i] = cpus[m.cpus] + memories[m.memory]
		for _, trait := range m.traits {
			scores[i] += weights[trait]
		}
	}
	return scores
}

// weighSizes replaces the number of hosts of each size by a score for how few are at least as large: nobody asks for a small host.
func weighSizes(sizes map[int64]int32, total int) {
	atLeast := total
	for _, size := range slices.Sorted(maps.Keys(sizes)) {
		count := int(sizes[size])
		sizes[size] = information(atLeast, total)
		atLeast -= count
	}
}

func information(count, total int) int32 {
	return int32(math.Round(4 * math.Log2(float64(total)/float64(count))))
}

package placement

import (
	"maps"
	"math"
	"slices"
)

type label struct{ key, value string }

// scarcities scores each model by how much a later request could miss it: the information, in
// quarter bits, in its labels, architecture and size. A label that every host has adds nothing, and one
// that is different on every host, such as a serial number, adds the same to all. The ignored keys are
// those that the request spreads over.
func scarcities(free stock, ignored []string) []int32 {
	var (
		ids      = map[label]int32{}
		counts   []int
		traits   = make([]int32, 0, 4*len(free.models))
		ends     = make([]int, len(free.models))
		cpus     = make([]int64, len(free.models))
		memories = make([]int64, len(free.models))
	)
	note := func(l label, hosts int) {
		id, seen := ids[l]
		if !seen {
			id = int32(len(counts))
			ids[l] = id
			counts = append(counts, 0)
		}
		counts[id] += hosts
		traits = append(traits, id)
	}
	for i, m := range free.models {
		h := m.example
		for key, value := range h.Labels {
			if !slices.Contains(ignored, key) {
				note(label{key, value}, m.count)
			}
		}
		note(label{value: h.Status.Facts.Architecture}, m.count)
		ends[i] = len(traits)
		// Machines of one model report sizes a few megabytes apart.
		cpus[i], memories[i] = h.Status.Facts.CPU.Value(), (h.Status.Facts.Memory.Value()+1<<29)>>30
	}

	weights := make([]int32, len(counts))
	for id, count := range counts {
		weights[id] = information(count, len(free.hosts))
	}
	cpuWeights, memoryWeights := sizeWeights(free, cpus), sizeWeights(free, memories)
	scores := make([]int32, len(free.models))
	start := 0
	for i, end := range ends {
		scores[i] = cpuWeights[cpus[i]] + memoryWeights[memories[i]]
		for _, id := range traits[start:end] {
			scores[i] += weights[id]
		}
		start = end
	}
	return scores
}

// sizeWeights scores each size by how few hosts are at least as large: nobody asks for a small host.
func sizeWeights(free stock, sizes []int64) map[int64]int32 {
	weights := map[int64]int32{}
	for i, size := range sizes {
		weights[size] += int32(free.models[i].count)
	}
	atLeast := len(free.hosts)
	for _, size := range slices.Sorted(maps.Keys(weights)) {
		count := int(weights[size])
		weights[size] = information(atLeast, len(free.hosts))
		atLeast -= count
	}
	return weights
}

func information(count, total int) int32 {
	return int32(math.Round(4 * math.Log2(float64(total)/float64(count))))
}

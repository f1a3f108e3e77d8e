package membership

import (
	"cmp"
	"slices"
)

// shareOut deals sorted clusters to managers, given what each holds now. No two results differ in size by more than one,
// and no other such deal takes fewer clusters away from a manager. Each result is sorted.
func shareOut(held [][]string, clusters []string) [][]string {
	if len(held) == 0 {
		return nil
	}
	holder := make(map[string]int, len(clusters))
	for manager, keys := range held {
		for _, key := range keys {
			holder[key] = manager
		}
	}
	next := make([][]string, len(held))
	var loose []string
	for _, key := range clusters {
		if manager, ok := holder[key]; ok {
			next[manager] = append(next[manager], key)
		} else {
			loose = append(loose, key)
		}
	}
	quotas := quotasFor(next, len(clusters))
	for manager, quota := range quotas {
		if len(next[manager]) > quota {
			loose, next[manager] = append(loose, next[manager][quota:]...), next[manager][:quota]
		}
	}
	for manager, quota := range quotas {
		if lacking := quota - len(next[manager]); lacking > 0 {
			next[manager], loose = append(next[manager], loose[:lacking]...), loose[lacking:]
			slices.Sort(next[manager])
		}
	}
	return next
}

// quotasFor divides a total evenly. What is left over goes to the managers that hold the most, where it saves a move.
func quotasFor(held [][]string, total int) []int {
	quotas, fullestFirst := make([]int, len(held)), make([]int, len(held))
	for manager := range held {
		quotas[manager], fullestFirst[manager] = total/len(held), manager
	}
	slices.SortStableFunc(fullestFirst, func(a, b int) int { return cmp.Compare(len(held[b]), len(held[a])) })
	for _, manager := range fullestFirst[:total%len(held)] {
		quotas[manager]++
	}
	return quotas
}

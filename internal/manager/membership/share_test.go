package membership

import (
	"flag"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// Runs repeat unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }

func TestSharingIsEvenCompleteAndMovesTheFewest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		held := make([][]string, rapid.IntRange(1, 6).Draw(t, "managers"))
		kept := make([]int, len(held))
		var clusters []string
		for i := range rapid.IntRange(0, 60).Draw(t, "clusters") {
			key, holder, deleted := fmt.Sprintf("c%02d", i), rapid.IntRange(-1, len(held)-1).Draw(t, "holder"), rapid.IntRange(0, 4).Draw(t, "fate") == 4
			if holder >= 0 {
				held[holder] = append(held[holder], key)
			}
			if !deleted {
				clusters = append(clusters, key)
			}
			if holder >= 0 && !deleted {
				kept[holder]++
			}
		}

		next := shareOut(held, clusters)
		if dealt := slices.Sorted(slices.Values(slices.Concat(next...))); !slices.Equal(dealt, clusters) {
			t.Fatalf("dealt %v of %v", dealt, clusters)
		}
		moves := 0
		for manager, share := range next {
			if extra := len(share) - len(clusters)/len(held); extra < 0 || extra > 1 || !slices.IsSorted(share) {
				t.Fatalf("uneven or unsorted: %v", next)
			}
			for _, key := range held[manager] {
				if slices.Contains(clusters, key) && !slices.Contains(share, key) {
					moves++
				}
			}
		}
		if fewest := fewestMoves(kept, len(clusters)); moves != fewest {
			t.Fatalf("%d moves where %d would do: %v became %v", moves, fewest, held, next)
		}
		if again := shareOut(next, clusters); !slices.EqualFunc(again, next, slices.Equal) {
			t.Fatalf("%v does not stay: %v", next, again)
		}
	})
}

// fewestMoves tries every choice of the managers that get one cluster more than the others.
func fewestMoves(kept []int, total int) int {
	fewest := math.MaxInt
	for larger := range uint(1) << len(kept) {
		if bits.OnesCount(larger) != total%len(kept) {
			continue
		}
		moves := 0
		for manager, count := range kept {
			moves += max(0, count-total/len(kept)-int(larger>>manager&1))
		}
		fewest = min(fewest, moves)
	}
	return fewest
}

func BenchmarkShareOutOneMoreOf1000(b *testing.B) {
	var clusters []string
	for i := range 1000 {
		clusters = append(clusters, fmt.Sprintf("default/cluster-%04d", i))
	}
	held := shareOut(make([][]string, 3), clusters[1:])
	for b.Loop() {
		shareOut(held, clusters)
	}
}

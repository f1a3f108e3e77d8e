package ipam

import (
	"flag"
	"iter"
	"net/netip"
	"slices"
	"testing"

	"go4.org/netipx"
	"pgregory.net/rapid"
)

// Runs repeat unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }

// The model is one flag for each of 256 addresses, searched one block at a time.
func TestBlocksAgreeWithABitmap(t *testing.T) {
	bases := []string{"0.0.0.0", "10.1.2.0", "255.255.255.0", "::", "fd00::ff00", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ff00"}
	rapid.Check(t, func(t *rapid.T) {
		base := netip.MustParseAddr(rapid.SampledFrom(bases).Draw(t, "base"))
		at := func(offset int) netip.Addr {
			bytes := base.AsSlice()
			bytes[len(bytes)-1] = byte(offset)
			address, _ := netip.AddrFromSlice(bytes)
			return address
		}
		spare := rapid.IntRange(0, 6).Draw(t, "host bits")
		size, bits := 1<<spare, base.BitLen()-spare

		var usable [256]bool
		mark := func(first, last int, free bool) netipx.IPRange {
			for i := first; i <= last; i++ {
				usable[i] = free
			}
			return netipx.IPRangeFrom(at(first), at(last))
		}
		disjoint := func(label string, most int, free bool) (ranges []netipx.IPRange) {
			ends := rapid.SliceOfNDistinct(rapid.IntRange(0, 255), 0, 2*most, rapid.ID).Draw(t, label)
			for slices.Sort(ends); len(ends) >= 2; ends = ends[2:] {
				ranges = append(ranges, mark(ends[0], ends[1]-rapid.IntRange(0, ends[1]-ends[0]).Draw(t, "shorter"), free))
			}
			return ranges
		}
		ranges := []netipx.IPRange{mark(0, 255, true)}
		if rapid.Bool().Draw(t, "in parts") {
			mark(0, 255, false)
			ranges = disjoint("ranges", 3, true)
			// Ranges that touch are one range to the model.
			var set netipx.IPSetBuilder
			for _, r := range ranges {
				set.AddRange(r)
			}
			merged, _ := set.IPSet()
			ranges = merged.Ranges()
		}
		blocks := NewBlocks(bits, ranges...)
		free := func() (starts []int) {
			for start := 0; start < 256; start += size {
				if !slices.Contains(usable[start:start+size], false) {
					starts = append(starts, start)
				}
			}
			return starts
		}
		expect := func(after int, got netip.Prefix, found bool) int {
			starts := free()
			if len(starts) == 0 {
				if found {
					t.Fatalf("got %s from a full range", got)
				}
				return -1
			}
			want := starts[max(slices.IndexFunc(starts, func(start int) bool { return start > after }), 0)]
			if !found || got != netip.PrefixFrom(at(want), bits) {
				t.Fatalf("got %s, %t; want %s/%d", got, found, at(want), bits)
			}
			return want
		}

		var last netip.Prefix
		lastEnd := -1
		t.Repeat(map[string]func(*rapid.T){
			"occupy": func(t *rapid.T) {
				first := rapid.IntRange(0, 255).Draw(t, "first")
				blocks.Occupy(mark(first, rapid.IntRange(first, min(first+40, 255)).Draw(t, "last"), false))
			},
			"take": func(*rapid.T) {
				got, found := blocks.Take(last)
				if start := expect(lastEnd, got, found); start >= 0 {
					last, lastEnd = got, start+size-1
					mark(start, lastEnd, false)
				}
			},
			"look past holdings, from anywhere": func(t *rapid.T) {
				defer func(saved [256]bool) { usable = saved }(usable)
				after := rapid.IntRange(0, 255).Draw(t, "after")
				got, found := blocks.Next(netip.PrefixFrom(at(after), base.BitLen()), holding(disjoint("some", 8, false)), holding(disjoint("others", 8, false)))
				expect(after, got, found)
			},
			"": func(t *rapid.T) {
				if got, want := blocks.Count().Int64(), int64(len(free())); got != want {
					t.Fatalf("counts %d free blocks, want %d", got, want)
				}
			},
		})
	})
}

func holding(ranges []netipx.IPRange) Holdings {
	return func(within netipx.IPRange) iter.Seq[netipx.IPRange] {
		return slices.Values(slices.DeleteFunc(slices.Clone(ranges), func(r netipx.IPRange) bool { return !r.Overlaps(within) }))
	}
}

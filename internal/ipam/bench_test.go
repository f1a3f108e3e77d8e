package ipam

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"testing"

	"go4.org/netipx"
)

func nthBlock(n int) netip.Prefix {
	address := [16]byte{}
	binary.BigEndian.PutUint64(address[:], 0xfd00<<48+uint64(n))
	return netip.PrefixFrom(netip.AddrFrom16(address), 64)
}

// BenchmarkTake takes one block and puts it back, so the number in use stays what the name says.
func BenchmarkTake(b *testing.B) {
	layouts := []struct {
		name string
		// step is the distance between blocks in use. The range ends one block after the last of them.
		step   int
		cursor func(used, round int) int
	}{
		{"packed", 1, func(used, _ int) int { return used - 1 }},
		{"fragmented", 2, func(used, round int) int { return round * 7919 % used * 2 }},
		// The search starts at the end of the range, and the one free block lies behind all the others.
		{"wrapped", 1, func(used, _ int) int { return used }},
	}
	for _, layout := range layouts {
		for _, used := range []int{1_000, 10_000, 100_000, 1_000_000} {
			b.Run(fmt.Sprintf("%s/%d", layout.name, used), func(b *testing.B) {
				blocks := NewBlocks(64, netipx.IPRangeFrom(nthBlock(0).Addr(), netipx.PrefixLastIP(nthBlock(used*layout.step))))
				for n := range used {
					blocks.OccupyPrefix(nthBlock(n * layout.step))
				}
				for round := 0; b.Loop(); round++ {
					block, found := blocks.Take(nthBlock(layout.cursor(used, round)))
					if !found {
						b.Fatal("no block is free")
					}
					blocks.keep(block.Addr(), lastOf(block))
				}
			})
		}
	}
}

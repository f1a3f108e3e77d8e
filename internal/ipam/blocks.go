// Package ipam cuts address ranges into blocks: a Pool into clusters' ranges, and a cluster's range into its nodes' blocks.
//
// It remembers nothing. The caller says what is occupied, from records that it read in the transaction that stores the
// answer, so a restart has nothing to lose and a block is free exactly when no record holds it.
package ipam

import (
	"encoding/binary"
	"iter"
	"math/big"
	"net/netip"

	"github.com/google/btree"
	"go4.org/netipx"
)

// Blocks is the free blocks of one size in some ranges of one family.
// It keeps stretches of free blocks and no bitmap, so its memory follows what is occupied, whatever the size of the ranges,
// and it passes any run of occupied blocks in one step.
type Blocks struct {
	bits int
	// free holds disjoint stretches of whole blocks, ordered by their last address.
	free *btree.BTreeG[netipx.IPRange]
}

// Holdings is an index of occupied addresses that is too large to copy into Blocks for one search.
// It yields what overlaps within, in address order.
type Holdings func(within netipx.IPRange) iter.Seq[netipx.IPRange]

// NewBlocks returns every block of prefix length bits that lies wholly in one of the ranges, which must be disjoint.
func NewBlocks(bits int, ranges ...netipx.IPRange) *Blocks {
	const degree = 16
	b := &Blocks{bits: bits, free: btree.NewG(degree, func(a, b netipx.IPRange) bool { return a.To().Less(b.To()) })}
	for _, r := range ranges {
		b.keep(r.From(), r.To())
	}
	return b
}

// Occupy takes out every block that r touches. r may have any size, lie outside the ranges, or be occupied already.
func (b *Blocks) Occupy(r netipx.IPRange) {
	for r.IsValid() {
		stretch := b.stretchFrom(r.From())
		if !stretch.Overlaps(r) {
			return
		}
		b.free.Delete(stretch)
		b.keep(stretch.From(), r.From().Prev())
		b.keep(r.To().Next(), stretch.To())
	}
}

// OccupyPrefix is Occupy for a prefix.
func (b *Blocks) OccupyPrefix(prefix netip.Prefix) {
	b.Occupy(netipx.IPRangeFrom(prefix.Masked().Addr(), lastOf(prefix)))
}

// Next returns the first free block after last, the block given before it, and starts over at the end of the ranges.
// So a freed block is given again only once the search has gone round. With the invalid Prefix it returns the lowest.
// It passes over what the holdings have, and leaves the block free.
func (b *Blocks) Next(last netip.Prefix, holdings ...Holdings) (netip.Prefix, bool) {
	from := lastOf(last).Next()
	block, found := b.search(from, holdings)
	if !found && from.IsValid() {
		return b.search(netip.Addr{}, holdings)
	}
	return block, found
}

// Take is Next, and occupies the block.
func (b *Blocks) Take(last netip.Prefix) (netip.Prefix, bool) {
	block, found := b.Next(last)
	b.OccupyPrefix(block)
	return block, found
}

// Count returns the number of free blocks.
func (b *Blocks) Count() *big.Int {
	var total, first, size big.Int
	b.free.Ascend(func(stretch netipx.IPRange) bool {
		size.SetBytes(stretch.To().AsSlice()).Sub(&size, first.SetBytes(stretch.From().AsSlice())).Add(&size, big.NewInt(1))
		total.Add(&total, size.Rsh(&size, uint(stretch.From().BitLen()-b.bits)))
		return true
	})
	return &total
}

// search returns the lowest free block that does not start before from. The invalid Addr is before all others.
func (b *Blocks) search(from netip.Addr, holdings []Holdings) (netip.Prefix, bool) {
	for {
		stretch := b.stretchFrom(from)
		if !stretch.IsValid() {
			return netip.Prefix{}, false
		}
		if from.Less(stretch.From()) {
			from = stretch.From()
		}
		start := from
		from = b.roundUp(from)
		for _, held := range holdings {
			from = b.pass(netipx.IPRangeFrom(from, stretch.To()), held)
		}
		switch {
		case from == start:
			return netip.PrefixFrom(from, b.bits), true
		case !from.IsValid():
			return netip.Prefix{}, false
		case stretch.To().Less(from):
			from = stretch.To().Next()
		}
	}
}

// pass moves from the start of within past blocks that held touches, perhaps beyond within. If it stays, that block is clear.
func (b *Blocks) pass(within netipx.IPRange, held Holdings) netip.Addr {
	from := within.From()
	if !within.IsValid() {
		return from
	}
	for r := range held(within) {
		// A block may have thousands of occupants. The next search finds its way past them sooner than this loop would.
		if r.To().Less(from) || b.endOfBlock(from).Less(r.From()) {
			break
		}
		if from = b.endOfBlock(r.To()).Next(); !from.IsValid() {
			break
		}
	}
	return from
}

// stretchFrom returns the first free stretch that does not end before address, or the invalid IPRange.
func (b *Blocks) stretchFrom(address netip.Addr) (stretch netipx.IPRange) {
	b.free.AscendGreaterOrEqual(netipx.IPRangeFrom(address, address), func(first netipx.IPRange) bool {
		stretch = first
		return false
	})
	return stretch
}

// keep adds the whole blocks between two addresses, if there are any.
func (b *Blocks) keep(from, to netip.Addr) {
	if b.endOfBlock(to) != to {
		to = b.startOfBlock(to).Prev()
	}
	if stretch := netipx.IPRangeFrom(b.roundUp(from), to); stretch.IsValid() {
		b.free.ReplaceOrInsert(stretch)
	}
}

// roundUp returns the first start of a block that is not before address; the invalid Addr if the family has none.
func (b *Blocks) roundUp(address netip.Addr) netip.Addr {
	if b.startOfBlock(address) != address {
		return b.endOfBlock(address).Next()
	}
	return address
}

func (b *Blocks) startOfBlock(address netip.Addr) netip.Addr {
	return netip.PrefixFrom(address, b.bits).Masked().Addr()
}

func (b *Blocks) endOfBlock(address netip.Addr) netip.Addr {
	return lastOf(netip.PrefixFrom(address, b.bits))
}

// lastOf is netipx.PrefixLastIP, which sets one bit at a time and would take most of a search.
func lastOf(prefix netip.Prefix) netip.Addr {
	if !prefix.IsValid() {
		return netip.Addr{}
	}
	bytes, hostBits := prefix.Addr().As16(), prefix.Addr().BitLen()-prefix.Bits()
	high, low := bytes[:8], bytes[8:]
	binary.BigEndian.PutUint64(high, binary.BigEndian.Uint64(high)|(uint64(1)<<max(hostBits-64, 0)-1))
	binary.BigEndian.PutUint64(low, binary.BigEndian.Uint64(low)|(uint64(1)<<hostBits-1))
	if prefix.Addr().Is4() {
		return netip.AddrFrom16(bytes).Unmap()
	}
	return netip.AddrFrom16(bytes)
}

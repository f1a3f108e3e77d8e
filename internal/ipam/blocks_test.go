package ipam

import (
	"net/netip"
	"runtime"
	"testing"

	"go4.org/netipx"
)

func blocksOf(within string, bits int, occupied ...string) *Blocks {
	blocks := NewBlocks(bits, netipx.RangeOfPrefix(netip.MustParsePrefix(within)))
	for _, text := range occupied {
		blocks.OccupyPrefix(netip.MustParsePrefix(text))
	}
	return blocks
}

// The answers are those of Kubernetes' node range allocator.
func TestFirstBlocks(t *testing.T) {
	const services = "127.123.234.0/26"
	for name, c := range map[string]struct {
		blocks *Blocks
		want   []string
	}{
		"an empty range":         {blocksOf("127.123.234.0/24", 30), []string{"127.123.234.0/30"}},
		"past the Service range": {blocksOf("127.123.234.0/24", 30, services), []string{"127.123.234.64/30"}},
		"between nodes": {
			blocksOf("127.123.234.0/24", 30, services, "127.123.234.64/30", "127.123.234.68/30", "127.123.234.72/30", "127.123.234.80/30"),
			[]string{"127.123.234.76/30", "127.123.234.84/30"},
		},
		"a full range": {blocksOf("127.123.234.0/28", 30, "127.123.234.0/30", "127.123.234.4/30", "127.123.234.8/30", "127.123.234.12/30"), []string{""}},
		"one released": {blocksOf("127.123.234.0/28", 30, "127.123.234.0/30", "127.123.234.8/30", "127.123.234.12/30"), []string{"127.123.234.4/30", ""}},
		"host bits":    {blocksOf("2001:beef:1234:369b::/60", 64), []string{"2001:beef:1234:3690::/64", "2001:beef:1234:3691::/64"}},

		"touched by one address":   {blocksOf("10.0.0.0/23", 24, "10.0.0.255/32"), []string{"10.0.1.0/24", ""}},
		"the other family":         {blocksOf("10.0.0.0/24", 24, "::/0"), []string{"10.0.0.0/24"}},
		"a range below one block":  {blocksOf("10.0.0.0/25", 24), []string{""}},
		"the whole of IPv4":        {blocksOf("0.0.0.0/0", 1), []string{"0.0.0.0/1", "128.0.0.0/1", ""}},
		"the last address of IPv6": {blocksOf("ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff/128", 128), []string{"ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff/128", ""}},
	} {
		t.Run(name, func(t *testing.T) {
			var last netip.Prefix
			for _, want := range c.want {
				var found bool
				if last, found = c.blocks.Take(last); found != (want != "") || found && last.String() != want {
					t.Fatalf("got %s, %t; want %q", last, found, want)
				}
			}
		})
	}
}

func takeAll(blocks *Blocks, most int) (taken []netip.Prefix) {
	for last, found := blocks.Take(netip.Prefix{}); found && len(taken) < most; last, found = blocks.Take(last) {
		taken = append(taken, last)
	}
	return taken
}

func TestAWideOccupantTakesEachBlockUnderIt(t *testing.T) {
	all, left := takeAll(blocksOf("127.0.0.0/7", 18), 5000), takeAll(blocksOf("127.0.0.0/7", 18, "127.0.0.0/15"), 5000)
	if len(all) != 2048 || len(left) != 2040 || left[1023] != all[1023] || left[1024] != all[1032] {
		t.Errorf("%d of %d blocks are left; want all but 1024 to 1031", len(left), len(all))
	}
}

func TestBlocksAreNumberedAcrossTheHalvesOfAnIPv6Address(t *testing.T) {
	if got := takeAll(blocksOf("2001:db8:85a3::8a2e:370:7334/50", 63), 6426)[6425]; got.String() != "2001:db8:85a3:3232::/63" {
		t.Errorf("block 6425 is %s", got)
	}
	if got := takeAll(blocksOf("2001:db8::/62", 66), 5)[4]; got.String() != "2001:db8:0:1::/66" {
		t.Errorf("block 4 is %s", got)
	}
}

func TestIPv6HasNoCapAndCostsNoMemoryUntilUsed(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	blocks := blocksOf("fd00::/8", 120)
	var last netip.Prefix
	for range 70_000 {
		last, _ = blocks.Take(last)
	}
	runtime.GC()
	runtime.ReadMemStats(&after)
	if last.String() != "fd00::111:6f00/120" {
		t.Errorf("block 69,999 is %s", last)
	}
	if got := blocks.Count().String(); got != "5192296858534827628530496329150096" {
		t.Errorf("%s blocks are free, want 2^112 - 70,000", got)
	}
	if grown := int64(after.HeapAlloc) - int64(before.HeapAlloc); grown > 256<<10 {
		t.Errorf("70,000 blocks in a row keep %d bytes", grown)
	}
}

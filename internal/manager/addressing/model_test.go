package addressing

import (
	"flag"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/check"
	"github.com/muster/muster/internal/manager/record"
)

// Runs repeat unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }

// ring is the naive allocator: a name in each slot, tried one by one from the cursor.
type ring struct {
	slots []string
	next  int
}

func (r *ring) take(name string, blocked func(slot int) bool) int {
	for i := range r.slots {
		if slot := (r.next + i) % len(r.slots); r.slots[slot] == "" && !blocked(slot) {
			r.slots[slot], r.next = name, slot+1
			return slot
		}
	}
	return -1
}

// The Pool has eight cuts 10.N.0.0/16, and each cut four blocks 10.N.(64*M).0/18.
func TestAssignAgreesWithANaiveModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newSite(t)
		cut := func(n int) string { return fmt.Sprintf("10.%d.0.0/16", n) }
		block := func(n, m int) string { return fmt.Sprintf("10.%d.%d.0/18", n, 64*m) }
		excluded, occupied := rapid.IntRange(0, 7).Draw(t, "excluded"), -1
		s.pool("pods", api.PoolSpec{Use: api.UsePods, Ranges: []string{"10.0.0.0/13"}, Exclude: []string{fmt.Sprintf("10.%d.3.4", excluded)}})
		unusable := func(n int) bool { return n == excluded || n == occupied }

		cuts, blocks, strays, hosts := ring{slots: make([]string, 8)}, map[string]*ring{}, map[string]int{}, 0
		someCluster := func(t *rapid.T) string {
			if len(blocks) == 0 {
				t.Skip()
			}
			return rapid.SampledFrom(slices.Sorted(maps.Keys(blocks))).Draw(t, "cluster")
		}
		join := func(name string, pin []string, fits bool) {
			hosts++
			host := fmt.Sprint("h", hosts)
			fits = fits && blocks[name].take(host, func(m int) bool { return strays[name] == m+1 }) >= 0
			err := s.join(name, api.Network{PodCIDRs: pin, NodeMaskSize: api.MaskSize{IPv4: 18}}, node(host))
			if !fits {
				s.refused(err)
			} else if err != nil {
				t.Fatalf("the model has room, but: %v", err)
			}
		}
		create := func(name string, pin []string, fits bool) {
			if fits {
				blocks[name] = &ring{slots: make([]string, 4)}
			}
			join(name, pin, fits)
		}
		t.Repeat(map[string]func(*rapid.T){
			"create": func(*rapid.T) {
				name := fmt.Sprint("c", hosts)
				create(name, nil, cuts.take(name, unusable) >= 0)
			},
			"pin": func(t *rapid.T) {
				name, n := fmt.Sprint("c", hosts), rapid.IntRange(0, 7).Draw(t, "pin")
				fits := cuts.slots[n] == "" && !unusable(n)
				if fits {
					cuts.slots[n] = name
				}
				create(name, []string{cut(n)}, fits)
			},
			"grow": func(t *rapid.T) { join(someCluster(t), nil, true) },
			"wipe": func(t *rapid.T) {
				name := someCluster(t)
				slots := blocks[name].slots
				m := rapid.IntRange(0, 3).Filter(func(m int) bool { return slots[m] != "" }).Draw(t, "block")
				s.wiped(name, slots[m])
				if slots[m] = ""; slices.Max(slots) == "" {
					cuts.slots[slices.Index(cuts.slots, name)] = ""
					delete(blocks, name)
				}
			},
			"a stranger's Node takes a free block": func(t *rapid.T) {
				name := someCluster(t)
				if m := slices.Index(blocks[name].slots, ""); m >= 0 {
					strays[name] = m + 1
					s.observe(name, carrying("stranger", block(slices.Index(cuts.slots, name), m)))
				}
			},
			"a host moves": func(t *rapid.T) {
				occupied = rapid.IntRange(0, 7).Draw(t, "to")
				s.host("idle", fmt.Sprintf("10.%d.0.1/8", occupied))
			},
			"restart": func(*rapid.T) { s.restart() },
			"": func(t *rapid.T) {
				want, got, free := map[string]string{}, map[string]string{}, 0
				for n, name := range cuts.slots {
					if name == "" {
						if !unusable(n) {
							free++
						}
						continue
					}
					want[name] = cut(n)
					for m, host := range blocks[name].slots {
						if host != "" {
							want[host] = fmt.Sprint([]netip.Prefix{netip.MustParsePrefix(block(n, m))})
						}
					}
				}
				view := s.Snapshot()
				for allocation := range record.Allocations.All(view) {
					got[allocation.Name] = allocation.Pods[0].Prefix.String()
					for _, claim := range allocation.Claims {
						got[claim.Host] = fmt.Sprint(claim.PodCIDRs)
					}
				}
				if !maps.Equal(got, want) {
					t.Fatalf("the store has %v, the model %v", got, want)
				}
				if usage := Usage(view, Pools(view)[0])[0]; usage.Used != int64(len(blocks)) || usage.Free != fmt.Sprint(free) {
					t.Fatalf("the usage is %+v; the model has %d used and %d free", usage, len(blocks), free)
				}
				if conflicts := check.Store(view).Conflicts; len(conflicts) > 0 {
					t.Fatalf("the check found %q", conflicts)
				}
			},
		})
	})
}

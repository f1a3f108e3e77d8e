//go:build linux

package soak

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/internal/testenv"
)

const faultsPerRequest = 5

// tally counts by kind.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(counts map[string]int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	for kind, count := range counts {
		t.counts[kind] += count
	}
}

func (t *tally) total() (total int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, count := range t.counts {
		total += count
	}
	return total
}

func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(t.counts)) {
		parts = append(parts, fmt.Sprint(kind, " ", t.counts[kind]))
	}
	return strings.Join(parts, ", ")
}

// results are the sums of a store's histories.
type results struct{ faults, requests, seen tally }

func TestHistories(t *testing.T) {
	t.Parallel()
	// The stores mostly wait, so they run side by side however few processors there are.
	var campaigns sync.WaitGroup
	sites := slices.Collect(maps.Keys(stores))
	if isSoak() {
		sites = append(sites, bareSite)
		for store := range stores {
			sites = append(sites, upgradeSite+store)
		}
	}
	for _, store := range sites {
		campaigns.Go(func() {
			t.Run(store, func(t *testing.T) {
				var sum results
				count := uint64(*histories)
				if _, isPlain := stores[store]; !isPlain && *histories >= 10 {
					count /= 10
				}
				for i := range count {
					t.Run(fmt.Sprint("seed-", *firstSeed+i), func(t *testing.T) { runHistory(t, store, *firstSeed+i, &sum) })
				}
				t.Logf("%d faults: %s\n%d requests granted: %s\njudged: %s", sum.faults.total(), &sum.faults, sum.requests.total(), &sum.requests, &sum.seen)
			})
		})
	}
	campaigns.Wait()
}

func tenantLanes(patching bool) (lanes []lane) {
	for _, tenant := range tenants {
		lanes = append(lanes, tenantLane(tenant, patching))
	}
	return lanes
}

func runHistory(t *testing.T, store string, seed uint64, sum *results) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("to replay: make replay STORE=%s SEED=%d FAULTS=%d", store, seed, *faults)
		}
	})
	hosts, quiet := mostHosts*len(tenants), 2*time.Second
	if isSoak() {
		quiet = 6 * time.Second
	}
	if store != bareSite {
		hosts += fleetHosts
	}
	s := newSite(t, store, 3, hosts)
	upgrades := !s.judge.IsMigrated()
	if !s.isBare && !upgrades {
		s.addFleet()
	}
	s.insist("a cluster that cannot fit is applied", func(ctx context.Context) error {
		return visit{s.managers[0], ctx, tenants[0]}.applyCluster("giant", shape{controlPlanes: 3, workers: hosts, minor: firstMinor})
	})
	var struck, granted, administered tally
	// Faults that outran a slow machine would leave a site in which nothing happens, so they wait for the tenants.
	mayStrike := func() bool { return struck.total() < 30+faultsPerRequest*granted.total() }
	stop := testenv.Background(func(ctx context.Context) {
		var lanes sync.WaitGroup
		for i, draw := range faultLanes(storeOf(store), hosts) {
			lanes.Go(func() { s.walk(ctx, draw, rand.New(rand.NewPCG(seed, uint64(i))), mayStrike, &struck) })
		}
		for i, draw := range tenantLanes(s.isBare) {
			lanes.Go(func() {
				s.walk(ctx, draw, rand.New(rand.NewPCG(seed, uint64(100+i))), func() bool { return true }, &granted)
			})
		}
		administrators := []lane{clearingLane, guestLane(), serviceLane}
		if s.isBare {
			// Erasing is all that clears a bare host.
			administrators[0] = retryingLane
		} else if upgrades {
			lanes.Go(func() { s.upgradeManagers(ctx, rand.New(rand.NewPCG(seed, 300)), &struck) })
		} else {
			administrators = append(administrators, fleetLane(), podLane)
		}
		for i, draw := range administrators {
			lanes.Go(func() {
				s.walk(ctx, draw, rand.New(rand.NewPCG(seed, uint64(200+i))), s.judge.IsMigrated, &administered)
			})
		}
		lanes.Wait()
	})
	// A history goes on for a quarter of its faults after its migration.
	for count, since, last := 0, time.Now(), *faults; count < last && len(s.judge.Violations()) == 0 && !t.Failed(); time.Sleep(50 * time.Millisecond) {
		if !s.judge.IsMigrated() {
			if last = max(last, count+*faults/4); count > 4**faults {
				t.Error("the store is not migrated (rule 5)")
			}
		}
		if now := struck.total(); now != count {
			count, since = now, time.Now()
		} else if time.Since(since) > patience {
			t.Error("the faults have paused, and still no request is granted (rule 5)")
		}
	}
	stop()
	sum.faults.add(struck.counts)
	sum.requests.add(granted.counts)
	sum.requests.add(administered.counts)
	s.settle(quiet)
	s.blackOut()
	s.clear(quiet / 2)
	sum.seen.add(s.judge.Seen())
	sum.seen.add(map[string]int{"commits": int(s.judge.Commits())})
}

func (s *site) walk(ctx context.Context, draw lane, random *rand.Rand, may func() bool, taken *tally) {
	for next := draw(random); sleep(ctx, next.after); next = draw(random) {
		for !may() {
			if !sleep(ctx, 50*time.Millisecond) {
				return
			}
		}
		next.take(ctx, s, func() {
			s.judge.Note("%s: %s", next.kind, next.detail)
			taken.add(map[string]int{next.kind: 1})
		})
	}
}

func TestASeedAlwaysGivesTheSameSteps(t *testing.T) {
	script := func(seed uint64) (lines []string) {
		for i, draw := range append(faultLanes("etcd", 36), tenantLanes(true)...) {
			random := rand.New(rand.NewPCG(seed, uint64(i)))
			for range 100 {
				next := draw(random)
				lines = append(lines, fmt.Sprint(next.after, next.kind, next.detail))
			}
		}
		return lines
	}
	if first := script(7); !slices.Equal(first, script(7)) || slices.Equal(first, script(8)) {
		t.Error("the steps do not follow from the seed")
	}
}

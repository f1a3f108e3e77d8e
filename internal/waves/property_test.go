package waves

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
)

func randomWindow(random *rand.Rand) *api.Window {
	zones := []string{"", "Europe/Zurich", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"}
	from := random.IntN(48)
	clock := func(half int) string { return fmt.Sprintf("%02d:%02d", half%48/2, half%2*30) }
	return &api.Window{Days: []string{api.Weekdays[random.IntN(7)]}, From: clock(from), To: clock(from + 1 + random.IntN(46)), TimeZone: zones[random.IntN(len(zones))]}
}

func TestOpeningIsTheFirstMinuteThatIsOpen(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// These weeks have the zones' changes.
	for _, month := range []time.Month{time.March, time.August, time.September, time.October} {
		for range 60 {
			m, start := api.Maintenance{Window: randomWindow(random)}, time.Date(2027, month, 24+random.IntN(12), random.IntN(24), 0, 0, 0, time.UTC)
			want := start
			for !IsOpen(m, want) {
				want = want.Add(15 * time.Minute)
			}
			if got := Opening(m, start); !got.Equal(want) {
				t.Fatalf("%+v after %s: got %s, want %s", m.Window, start, got.UTC(), want)
			}
		}
	}
}

func TestNoClusterGoesOutOfTurn(t *testing.T) {
	for seed := range uint64(300) {
		random, now := rand.New(rand.NewPCG(seed, 3)), time.Date(2027, 3, 20, 0, 0, 0, 0, time.UTC)
		f := &Fleet{}
		for range 3 {
			f.Waves = append(f.Waves, api.Wave{AtOnce: 1 + random.Int32N(3), Soak: metav1.Duration{Duration: time.Duration(random.IntN(3)) * time.Hour}})
		}
		for i := range 12 {
			c := &Cluster{Key: fmt.Sprint(i), Wave: random.IntN(3), Change: Disruptive}
			if f.Clusters = append(f.Clusters, c); random.IntN(4) == 0 {
				c.Maintenance.Window = randomWindow(random)
			}
		}
		// lastUnwell is, for each wave, when one of its clusters was last seen unfinished or in trouble before the wave had passed.
		lastUnwell, hasFailed := map[int]time.Time{}, false
		for range 3000 {
			switch c, n := f.Clusters[random.IntN(len(f.Clusters))], random.IntN(1000); {
			case n < 1 && c.Busy:
				c.Health, hasFailed = Failed, true
			case n < 20 && c.Change == None && !hasFailed:
				c.Health = Troubled
			case c.Health != Failed:
				c.Busy, c.Health = false, Healthy
			}
			now = now.Add(time.Duration(random.IntN(60)) * time.Minute)
			for _, c := range f.Clusters {
				if c.Wave >= f.Passed && (c.Change != None || c.Busy || c.Health != Healthy) {
					lastUnwell[c.Wave] = now
				}
			}
			outcome := Next(f, now)
			for _, c := range outcome.Move {
				early := slices.ContainsFunc(f.Clusters, func(o *Cluster) bool {
					return o.Wave < c.Wave && (o.Change != None || o.Busy || now.Sub(lastUnwell[o.Wave]) < f.Waves[o.Wave].Soak.Duration)
				})
				if hasFailed || early || !IsOpen(c.Maintenance, now) {
					t.Fatalf("seed %d: %+v moves; a failure: %t, too early: %t", seed, c, hasFailed, early)
				}
			}
			carryOut(outcome)
			if busy := those(f.Clusters, func(c *Cluster) bool { return c.Busy }); len(busy) > int(f.current().AtOnce) {
				t.Fatalf("seed %d: %s are busy at once", seed, keys(busy))
			}
		}
		if !f.Done && !hasFailed {
			t.Fatalf("seed %d: the rollout has not ended: %+v", seed, Next(f, now))
		}
	}
}

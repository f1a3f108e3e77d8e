package waves

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/api"
)

// TestStories runs the scripts in testdata. A command changes the fleet or the clock; the output is what Next then does and says.
// `go test ./internal/waves -rewrite` writes that into the scripts.
func TestStories(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var (
			f   *Fleet
			now time.Time
		)
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			each := func(change func(*Cluster)) {
				for _, arg := range d.CmdArgs {
					change(f.Clusters[slices.IndexFunc(f.Clusters, func(c *Cluster) bool { return c.Key == arg.Key })])
				}
			}
			switch d.Cmd {
			case "fleet":
				f, now = readFleet(t, d.Input)
			case "at":
				var err error
				if now, err = time.Parse(time.RFC3339, d.CmdArgs[0].Key); err != nil {
					t.Fatal(err)
				}
			case "finish":
				each(func(c *Cluster) { c.Busy, c.Health, c.Why = false, Healthy, "" })
			case "trouble":
				each(func(c *Cluster) { c.Health, c.Why = Troubled, d.Input })
			case "fail":
				each(func(c *Cluster) { c.Health, c.Why = Failed, d.Input })
			case "step":
				each(func(c *Cluster) { c.Busy, c.Change = false, Disruptive })
			case "hold":
				each(func(c *Cluster) { c.Paused = !c.Paused })
			case "drop-first-wave":
				f.Waves = f.Waves[1:]
				for _, c := range f.Clusters {
					c.Wave = max(c.Wave-1, 0)
				}
			case "pause":
				f.Paused = "it is paused"
			case "resume":
				f.Paused, f.Halt = "", Halt{}
				each(func(c *Cluster) { f.Skipped = append(f.Skipped, c.Key) })
			case "revise", "undo":
				f.Revision, f.Progress = f.Revision+1, Progress{Undo: d.Cmd == "undo"}
				for _, c := range f.Clusters {
					c.Change = Nominal
				}
				each(func(c *Cluster) { c.Change = Disruptive })
			case "schedule":
				var out strings.Builder
				starts := Starts(f, now)
				for _, c := range f.Clusters {
					if start, waits := starts[c]; waits {
						fmt.Fprintln(&out, c.Key, start.UTC().Format(time.RFC3339))
					}
				}
				return out.String()
			default:
				d.Fatalf(t, "there is no command %s", d.Cmd)
			}
			return narrate(f, now)
		})
	})
}

func readFleet(t *testing.T, text string) (*Fleet, time.Time) {
	var given struct {
		Now      time.Time
		Waves    []api.Wave
		Clusters []struct {
			Name     string
			Wave     int
			Harmless bool
			Window   *api.Window
		}
	}
	if err := yaml.UnmarshalStrict([]byte(text), &given); err != nil {
		t.Fatal(err)
	}
	f := &Fleet{Template: "standard", Revision: 2, Waves: Complete(given.Waves)}
	for _, c := range given.Clusters {
		cluster := &Cluster{Key: c.Name, Wave: c.Wave, Change: Disruptive, Maintenance: api.Maintenance{Window: c.Window}}
		if f.Clusters = append(f.Clusters, cluster); c.Harmless {
			cluster.Change = Harmless
		}
	}
	return f, given.Now
}

// carryOut stands for the controller.
func carryOut(outcome Outcome) {
	for _, c := range outcome.Move {
		if c.Change != Nominal {
			c.Busy, c.Health, c.Why = true, Healthy, "at work"
		}
		c.Change = None
	}
}

func narrate(f *Fleet, now time.Time) string {
	var out strings.Builder
	outcome := Next(f, now)
	for ; len(outcome.Move) > 0; outcome = Next(f, now) {
		fmt.Fprintln(&out, "move:", keys(outcome.Move))
		carryOut(outcome)
	}
	fmt.Fprintf(&out, "%s: %s\n", outcome.Reason, outcome.Message)
	if !outcome.Wake.IsZero() {
		fmt.Fprintln(&out, "wake:", outcome.Wake.UTC().Format(time.RFC3339))
	}
	return out.String()
}

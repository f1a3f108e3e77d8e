package rollout

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/muster/muster/internal/lifecycle"
)

// TestStories runs the scripts in testdata on a world. A command changes it, and then everybody takes steps until nothing more happens.
// The output is each step that Next took, and what it says in the end. `go test ./internal/rollout -run Stories -rewrite` writes that into the scripts.
func TestStories(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var w *world
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			word := func(i int) string { return d.CmdArgs[i].Key }
			switch d.Cmd {
			case "cluster":
				var controlPlanes, workers int
				d.ScanArgs(t, "control-planes", &controlPlanes)
				d.ScanArgs(t, "workers", &workers)
				w = newWorld(controlPlanes, workers)
			case "upgrade":
				w.version = word(0)
			case "reboot":
				w.stored.Reboots++
			case "replace":
				w.replace(w.stored.Host(word(0)))
			case "do":
				w.do(w.stored.Host(word(1)), lifecycle.Event(word(0)))
			case "data":
				w.stored.Host(word(0)).Data = d.Input
			case "kill":
				w.kill(w.stored.Host(word(0)))
			case "revive":
				w.machines[word(0)].dead = false
			case "wait":
				length, err := time.ParseDuration(word(0))
				if err != nil {
					d.Fatalf(t, "%v", err)
				}
				w.now = w.now.Add(length)
			default:
				d.Fatalf(t, "there is no command %s", d.Cmd)
			}
			return w.narrate()
		})
	})
}

func (w *world) narrate() string {
	var out strings.Builder
	show := func(h *Host) string {
		return fmt.Sprintf("%s (%s)", h.Describe(), strings.TrimSpace(h.Runs.API.Version+" "+h.Runs.Controllers.Version+" "+h.Runs.Node.Version))
	}
	var outcome Outcome
	for range 200 {
		was, steward := map[*Host]string{}, w.stored.Steward
		for _, h := range w.stored.Hosts {
			was[h] = show(h)
		}
		outcome = w.round()
		for _, h := range w.stored.Hosts {
			if show(h) != was[h] {
				fmt.Fprintf(&out, "%s: %s\n", h.Name, show(h))
			}
		}
		for i, hosts := range [][]string{outcome.Wipe, outcome.PowerCycle, outcome.PowerOff} {
			for _, name := range hosts {
				fmt.Fprintf(&out, "%s: %s\n", name, []string{"wipe", "power cycle", "power off"}[i])
			}
		}
		if outcome.Snapshot {
			out.WriteString("snapshot\n")
		}
		if w.stored.Steward != steward {
			fmt.Fprintf(&out, "%s: steward\n", w.stored.Steward)
		}
	}
	for _, said := range []string{outcome.Doing, outcome.Blocker.Message, outcome.Repair.Message} {
		if said != "" {
			fmt.Fprintf(&out, "says: %s\n", said)
		}
	}
	return out.String() + fmt.Sprintln("etcd:", strings.Join(w.voters(), " "))
}

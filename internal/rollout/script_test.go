package rollout

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/muster/muster/api"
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
			case "image":
				w.image = word(0)
			case "repair":
				for i := range w.stored.Groups {
					w.stored.Groups[i].Repair.Mode = api.RepairMode(word(0))
				}
			case "machine":
				m := w.machines[word(0)]
				m.slow, m.refused, m.byHand, m.data = d.HasArg("slow"), d.HasArg("refuses"), d.HasArg("by-hand"), d.Input
			case "retry":
				w.machines[word(0)].failure = ""
			case "give-up":
				h := w.stored.Host(word(0))
				h.Reinstall.GivenUp = h.Reinstall.Held
			case "pause":
				w.stored.Paused = d.Input
			case "window":
				w.stored.Closed = d.Input
			case "renew":
				w.stored.Restarts++
			case "close-at":
				// The window closes as soon as the host has begun.
				for w.stored.Closed = ""; !w.stored.Host(word(0)).IsUpdating(); {
					w.round()
				}
				w.stored.Closed = d.Input
			case "replace":
				w.replace(w.stored.Host(word(0)))
			case "do":
				w.do(w.stored.Host(word(1)), lifecycle.Event(word(0)))
			case "data":
				w.stored.Host(word(0)).Data = d.Input
			case "kill":
				w.kill(w.stored.Host(word(0)))
			case "lose":
				for i := range d.CmdArgs {
					w.lose(w.stored.Host(word(i)))
				}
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
		state := strings.TrimSpace(fmt.Sprint(h.Describe(), " ", h.Reinstall.Image, " ", h.Reinstall.Stage))
		return fmt.Sprintf("%s (%s)", state, strings.TrimSpace(h.Runs.API.Version+" "+h.Runs.Controllers.Version+" "+h.Runs.Node.Version))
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
		for i, hosts := range [][]string{outcome.Wipe, outcome.PowerCycle, outcome.PowerOff, outcome.Reinstall, outcome.Withdraw} {
			for _, name := range hosts {
				fmt.Fprintf(&out, "%s: %s\n", name, []string{"wipe", "power cycle", "power off", "order to install", "order withdrawn"}[i])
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

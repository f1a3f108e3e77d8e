package agent

import (
	"context"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/agent/hostos/simulated"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// recordingOS notes the plans that are taken up and wiped.
type recordingOS struct {
	hostos.OS
	did []string
}

func (o *recordingOS) Begin(node *protocol.Node) kubeconf.Host {
	o.did = append(o.did, "run "+node.Claim+node.Digest)
	return o.OS.Begin(node)
}

func (o *recordingOS) Wipe(_ context.Context, node *protocol.Node) error {
	o.did = append(o.did, "wipe "+node.Claim)
	return nil
}

func TestOnlyAWipeThatNamesTheHeldClaimErasesIt(t *testing.T) {
	node := func(claim, digest string) protocol.Plan {
		return protocol.Plan{Node: &protocol.Node{Claim: claim, Digest: digest, Standby: true}}
	}
	wipe := func(claim string) protocol.Plan { return protocol.Plan{Wipe: &protocol.Wipe{Claim: claim}} }
	dir := t.TempDir()
	for _, step := range []struct {
		title string
		plan  protocol.Plan
		want  string
	}{
		{"a claim", node("a", "1"), "run a1"},
		{"no order", protocol.Plan{}, "run a1"},
		{"another claim", node("b", "1"), "run a1"},
		{"the wipe of another claim", wipe("c"), "run a1"},
		{"a change", node("a", "2"), "run a2"},
		{"its wipe", wipe("a"), "wipe a"},
		{"its wipe again", wipe("a"), ""},
		{"a stale plan for the wiped claim", node("a", "2"), ""},
		{"the next claim", node("b", "1"), "run b1"},
	} {
		// Each step starts from the disk, as after a restart.
		saved, err := loadState(dir)
		if err != nil {
			t.Fatal(err)
		}
		host := &recordingOS{OS: simulated.NewWorld().Host("h1", nil)}
		synctest.Test(t, func(t *testing.T) {
			a := &agent{Config: Config{OS: host, Log: slog.New(slog.DiscardHandler)}, status: newStatus(saved), manager: &managerLink{}}
			a.follow(t.Context(), saved, step.plan)
			synctest.Wait()
			a.stopRunner()
		})
		if did := strings.Join(host.did, ", "); did != step.want {
			t.Errorf("after %s the host did %q, not %q", step.title, did, step.want)
		}
	}
}

func TestStateOfFormatOneOpensAndALaterOneIsRefused(t *testing.T) {
	load := func(content string) (*state, error) {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, stateFile), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return loadState(dir)
	}
	saved, err := load(`{"format":1,"address":"10.0.0.7","wiping":true,"wiped":"old",
		"node":{"digest":"d","claim":"c","cluster":"default/shop","self":{"name":"h7","group":"general","addresses":["10.0.0.7/24"]}}}`)
	if err != nil || !saved.Wiping || saved.Wiped != "old" || saved.Node.Claim != "c" || saved.Node.Self.Address() != netip.MustParseAddr("10.0.0.7") {
		t.Errorf("format 1 opened as %+v, %v", saved, err)
	}
	if _, err := load(`{"format":2,"node":"of another shape"}`); err == nil || !strings.Contains(err.Error(), "newer Muster") {
		t.Errorf("format 2 gave %v", err)
	}
	if _, err := load(`{"format":1,"no`); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("a file cut short gave %v", err)
	}
}

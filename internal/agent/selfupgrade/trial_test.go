//go:build linux

package selfupgrade

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/protocol"
)

// offer is a manager that has one file.
type offer struct {
	hostos.Manager
	content string
}

func (o offer) Fetch(context.Context, string) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(o.content)), nil
}

func (o offer) order(trial time.Duration) protocol.AgentUpgrade {
	return protocol.AgentUpgrade{Order: "first", Digest: fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(o.content))), Trial: trial}
}

// startIn is what starting the binary that is installed in dir would come to.
func startIn(t *testing.T, dir string) *Binary {
	b := &Binary{dir: dir, installed: filepath.Join(dir, "muster"), log: slog.New(slog.DiscardHandler), restart: func() error { return nil }}
	if _, err := os.Stat(b.installed); err != nil {
		_ = os.WriteFile(b.installed, []byte("old"), 0o700)
	}
	digest := digestOf(b.installed)
	b.digest = func() string { return digest }
	if err := b.load(); err != nil {
		t.Fatal(err)
	}
	return b
}

func TestOnlyABinaryThatIsWelcomedAndKeepsRunningIsInstalled(t *testing.T) {
	for _, c := range []struct {
		content, problem string
		trial, settle    time.Duration
	}{
		{"#!/bin/sh\necho >&3; exec sleep 600", "", time.Minute, 0},
		{"no program", "does not start: exec format error", time.Minute, 0},
		{"#!/bin/sh\necho bad flag >&2; exit 2", "ended (exit status 2); its last words were: bad flag", time.Minute, 0},
		{"#!/bin/sh\necho >&3", "ended (exit status 0)", time.Minute, time.Minute},
		{"#!/bin/sh\nexec sleep 600", "reached no manager in 100ms", 100 * time.Millisecond, 0},
		{"#!/bin/sh\necho it is too new >&3; exec sleep 600", "it is too new", time.Minute, 0},
	} {
		settle = c.settle
		dir, manager := t.TempDir(), offer{content: c.content}
		order, b := manager.order(c.trial), startIn(t, dir)
		if !b.Prepare(t.Context(), order, manager) || b.Try(t.Context(), order) != nil {
			t.Fatalf("%q was not tried: %+v", c.content, b.Outcome())
		}
		b = startIn(t, dir)
		outcome := b.Outcome()
		if installed := outcome.Digest == order.Digest; installed != (c.problem == "") || installed != (outcome.Problem == "") || !strings.Contains(outcome.Problem, c.problem) {
			t.Errorf("%q ended as %+v, want the problem %q", c.content, outcome, c.problem)
		}
		if b.Prepare(t.Context(), order, manager) {
			t.Errorf("%q would be tried twice for one order", c.content)
		}
	}
}

func TestATrialThatIsCutOffIsRepeatedButNotForEver(t *testing.T) {
	dir, manager := t.TempDir(), offer{content: "#!/bin/sh\nexec sleep 600"}
	order, trials := manager.order(time.Minute), 0
	for b := startIn(t, dir); trials < 10 && b.Prepare(t.Context(), order, manager); b = startIn(t, dir) {
		trials++
		cut, cancel := context.WithCancel(t.Context())
		cancel()
		_ = b.Try(cut, order)
	}
	if outcome := startIn(t, dir).Outcome(); trials != maxTrials || outcome == nil || outcome.Digest == order.Digest || outcome.Problem == "" {
		t.Errorf("after %d trials the outcome is %+v", trials, outcome)
	}
}

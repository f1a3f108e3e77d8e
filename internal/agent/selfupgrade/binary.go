//go:build linux

// Package selfupgrade replaces the agent's binary. The old one runs the new one on trial, and installs it only once a
// manager has welcomed it. So whatever is installed is known to work, whenever the power fails, and falling back
// takes nothing of the new binary or of the init system.
package selfupgrade

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/protocol"
)

const (
	format = 1
	// maxTrials gives up on a binary that takes the machine down with it.
	maxTrials     = 3
	fetchAttempts = 3
	fetchTimeout  = 10 * time.Minute
)

// state is about the last order that was seen.
type state struct {
	Format int    `json:"format"`
	Order  string `json:"order"`
	// Trials counts those that were begun.
	Trials  int    `json:"trials,omitempty"`
	Ended   bool   `json:"ended,omitempty"`
	Problem string `json:"problem,omitempty"`
}

// Binary is the running program. It implements hostos.Binary.
type Binary struct {
	dir, installed string
	log            *slog.Logger
	// verdict leads to the old agent while this one is on trial, and is otherwise nil.
	verdict *os.File
	// digest is the running program's.
	digest  func() string
	restart func() error

	mu    sync.Mutex
	state state
}

// Open keeps its files in dir. It must be called before any other process is started.
func Open(dir string, log *slog.Logger) (*Binary, error) {
	installed, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	b := &Binary{dir: dir, installed: installed, log: log, digest: sync.OnceValue(func() string { return digestOf("/proc/self/exe") })}
	b.restart = func() error { return syscall.Exec(installed, os.Args, os.Environ()) }
	if os.Getenv(trialVariable) != "" {
		syscall.CloseOnExec(verdictDescriptor)
		b.verdict = os.NewFile(verdictDescriptor, "verdict")
		return b, nil
	}
	return b, b.load()
}

func (b *Binary) statePath() string { return filepath.Join(b.dir, "state.json") }

func (b *Binary) staged() blob.Dir { return blob.Dir(filepath.Join(b.dir, "files")) }

// load passes over a damaged file: the worst that follows is one more trial.
func (b *Binary) load() error {
	content, _ := os.ReadFile(b.statePath())
	err := durable.Decode(b.statePath(), content, format, &b.state)
	if errors.Is(err, durable.ErrDamaged) {
		b.state, err = state{}, nil
	}
	return err
}

// save changes the state in memory even if the disk is full, so that the failure is reported.
func (b *Binary) save(next state) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	next.Format = format
	b.state = next
	content, _ := json.Marshal(next)
	return durable.Write(b.statePath(), content, 0o600)
}

func (b *Binary) stateOf(order protocol.AgentUpgrade) state {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.state.Order != order.Order {
		return state{Order: order.Order}
	}
	return b.state
}

// end records how an order came out; failure is nil if its binary is installed.
func (b *Binary) end(order protocol.AgentUpgrade, failure error) {
	ended := state{Order: order.Order, Ended: true}
	if failure != nil {
		ended.Problem = failure.Error()
		b.log.Error("keeping the old binary", "cause", failure)
	}
	_ = b.staged().Prune(nil)
	if err := b.save(ended); err != nil {
		b.log.Warn("cannot save how the upgrade ended", "error", err)
	}
}

// Outcome implements hostos.Binary.
func (b *Binary) Outcome() *api.HostUpgrade {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.state.Ended {
		return nil
	}
	return &api.HostUpgrade{Order: b.state.Order, Digest: b.digest(), Problem: b.state.Problem}
}

// Prepare implements hostos.Binary.
func (b *Binary) Prepare(ctx context.Context, order protocol.AgentUpgrade, manager hostos.Manager) bool {
	switch standing := b.stateOf(order); {
	case b.verdict != nil || standing.Ended:
	case b.digest() == order.Digest:
		b.end(order, nil)
	case standing.Trials >= maxTrials:
		b.end(order, fmt.Errorf("the host or its agent went down during each of %d trials of the new binary", maxTrials))
	default:
		err := b.fetch(ctx, order.Digest, manager)
		if err != nil && ctx.Err() == nil {
			b.end(order, fmt.Errorf("fetching the new binary: %w", err))
		}
		return err == nil
	}
	return false
}

func (b *Binary) fetch(ctx context.Context, digest string, manager hostos.Manager) (err error) {
	if err := b.staged().Prune(map[string]bool{digest: true}); err != nil || b.staged().Verify(digest) == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	// If the manager is gone, the stream breaks meanwhile and ends ctx, and that is no failure of the upgrade.
	ended := wait.ExponentialBackoffWithContext(ctx, wait.Backoff{Duration: time.Second, Factor: 2, Steps: fetchAttempts}, func(ctx context.Context) (bool, error) {
		var content io.ReadCloser
		if content, err = manager.Fetch(ctx, digest); err == nil {
			err = b.staged().Put(digest, content)
			_ = content.Close()
		}
		return err == nil, nil
	})
	return cmp.Or(err, ended)
}

// digestOf is empty for a file that cannot be read.
func digestOf(path string) string {
	digest, _, _ := blob.Measure(path)
	return digest
}

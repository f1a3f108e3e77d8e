package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/agent/node"
	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/protocol"
)

// format is the version of the files in the data directory. Files of a later format are refused.
const format = 1

const stateFile = "state.json"

// state is what the host holds. It is written before the host is touched, so no crash leaves anything that it does not cover.
type state struct {
	Format  int        `json:"format"`
	Address netip.Addr `json:"address,omitzero"`
	// Node is the plan of the claim that the host holds, and Wiping is set once its erasure has begun.
	Node   *protocol.Node `json:"node,omitempty"`
	Wiping bool           `json:"wiping,omitempty"`
	// Wiped is the last claim that was erased, and WipedFrom the last cluster.
	Wiped     string `json:"wiped,omitempty"`
	WipedFrom string `json:"wipedFrom,omitempty"`

	path string
}

func loadState(dir string) (*state, error) {
	s := &state{Format: format, path: filepath.Join(dir, stateFile)}
	return s, readStamped(s.path, s)
}

// update changes the state on disk, and only then in memory.
func (s *state) update(change func(*state)) error {
	next := *s
	change(&next)
	if err := writeJSON(s.path, next); err != nil {
		return err
	}
	*s = next
	return nil
}

// wipe erases the claim that is held.
func (s *state) wipe(ctx context.Context, host hostos.OS) error {
	// A full disk must not stop the very thing that frees it, so the mark is not insisted on.
	_ = s.update(func(s *state) { s.Wiping = true })
	s.Wiping = true
	if err := node.Wipe(ctx, host, s.Node); err != nil {
		return err
	}
	if err := removeEscrow(filepath.Dir(s.path)); err != nil {
		return err
	}
	return s.update(func(s *state) { s.Node, s.Wiping, s.Wiped, s.WipedFrom = nil, false, s.Node.Claim, s.Node.Cluster })
}

// readStamped leaves into alone if there is no file.
func readStamped[T any](path string, into *T) error {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if err = durable.Decode(path, content, format, into); errors.Is(err, durable.ErrDamaged) {
		return fmt.Errorf("%w; restore it, or reinstall the host", err)
	}
	return err
}

// crowded is set in a process that runs a simulated fleet. No host of that outlasts a power cut, so their files need not.
var crowded atomic.Bool

// lockDir is durable.Lock, which would wait for the disk if it had to make the directory.
func lockDir(path string) (io.Closer, error) {
	if crowded.Load() {
		_ = os.MkdirAll(path, 0o700)
	}
	return durable.Lock(path)
}

func writeJSON[T any](path string, value T) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if !crowded.Load() {
		return durable.Write(path, content, 0o600)
	}
	if err := os.WriteFile(path+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

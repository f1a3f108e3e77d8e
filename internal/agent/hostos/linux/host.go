//go:build linux

// Package linux is the real hostos.OS: it runs the stock Kubernetes programs and etcd as supervised processes.
package linux

import (
	"context"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos/linux/checks"
	"github.com/muster/muster/internal/agent/supervisor"
	"github.com/muster/muster/internal/durable/blob"
)

// Options configure a Host.
type Options struct {
	DataDir string
	// ImageDir holds image archives to import into every cluster's containerd.
	ImageDir string
	// NodeCIDR, if valid, picks the host's address. Otherwise it is the one from which Managers are reached.
	NodeCIDR netip.Prefix
	Managers []string
	Log      *slog.Logger
}

// Host is this machine.
type Host struct {
	Options
	// executable is Muster's own binary, which is also the balancer and the DNS server.
	executable string
	programs   *supervisor.Supervisor
	files      blob.Dir
	// verified are the digests of the files that this agent has read or written whole since the last wipe.
	verified map[string]bool
}

// New returns the host. It touches nothing.
func New(options Options) (*Host, error) {
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if options.DataDir, err = filepath.Abs(options.DataDir); err != nil {
		return nil, err
	}
	h := &Host{Options: options, executable: executable, files: blob.Dir(filepath.Join(options.DataDir, "files")), verified: map[string]bool{}}
	h.programs = supervisor.New(h.binDir(), filepath.Join(h.nodeDir(), "logs"))
	return h, nil
}

// nodeDir holds all that belongs to a claim, and goes with the wipe.
func (h *Host) nodeDir() string { return filepath.Join(h.DataDir, "node") }

func (h *Host) binDir() string { return filepath.Join(h.nodeDir(), "bin") }

// Checks implements hostos.OS.
func (h *Host) Checks(ctx context.Context, claimed bool) []api.HostCheck {
	return checks.Run(ctx, checks.Options{Claimed: claimed, DataDir: h.DataDir})
}

// Logs implements hostos.OS.
func (h *Host) Logs(program string, lines int) (string, error) {
	return h.programs.Tail(program, lines)
}

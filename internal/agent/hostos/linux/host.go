//go:build linux

// Package linux is the real hostos.OS: it runs the stock Kubernetes programs and etcd as supervised processes.
package linux

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/agent/hostos/linux/checks"
	"github.com/muster/muster/internal/agent/pause"
	"github.com/muster/muster/internal/agent/supervisor"
	"github.com/muster/muster/internal/command"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/gateway"
	"github.com/muster/muster/internal/gateway/announcer"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/machine/inventory"
	"github.com/muster/muster/internal/network/dns"
	"github.com/muster/muster/internal/network/podnet"
	"github.com/muster/muster/internal/protocol"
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
	// Services makes each program a service, if the machine runs systemd. Their names allow for one such Host on a machine.
	Services bool
}

// Host is this machine.
type Host struct {
	Options
	// executable is Muster's own binary, which is also some of the programs.
	executable string
	*supervisor.Supervisor
	files blob.Dir
	// verified are the digests of the files that this agent has read or written whole since the last wipe.
	verified sync.Map
	// swept removes the downloads that an earlier agent left unfinished.
	swept sync.Once
	// pauseSecured is set while the pause image is known to be whole and on the disk.
	pauseSecured atomic.Bool
	// wanted is the main address that was last asked for. Its link is the one that the checks take for the uplink.
	wanted atomic.Value
	prober prober
	lldp   inventory.Listener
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
	h := &Host{Options: options, executable: executable, files: blob.Dir(filepath.Join(options.DataDir, "files"))}
	var systemd *supervisor.Systemd
	if options.Services && hasSystemd() {
		systemd = &supervisor.Systemd{Dir: "/run/systemd", ScriptDir: kubeconf.RunDir + "/commands"}
	}
	h.Supervisor = supervisor.New(h.binDir(), filepath.Join(h.Dir(), "logs"), systemd)
	return h, nil
}

// Dir implements hostos.OS.
func (h *Host) Dir() string { return filepath.Join(h.DataDir, "node") }

func (h *Host) binDir() string { return filepath.Join(h.Dir(), "bin") }

// Checks implements hostos.OS.
func (h *Host) Checks(ctx context.Context, claimed bool) []api.HostCheck {
	want, _ := h.wanted.Load().(netip.Addr)
	addresses, _ := h.Addresses(want)
	return checks.Run(ctx, checks.Options{Claimed: claimed, DataDir: h.DataDir, Addresses: addresses})
}

// Begin implements hostos.OS.
func (h *Host) Begin(node *protocol.Node) kubeconf.Host {
	if !node.Standby {
		// SetUpNetwork tries again, and reports a failure.
		_ = h.noteBaseline(node)
	}
	host := kubeconf.Host{
		Dir: h.Dir(), Systemd: hasSystemd(), Restricted: !mayLowerOOMScores(), ResolvConf: dns.ResolvConf(), CNIBinDir: h.cniDir(), PauseImage: pause.Image,
	}
	if node.Network.OwnCNI {
		host.CNIBinDir = sharedCNIDir
	}
	return host
}

// IsOutdated implements hostos.OS.
func (h *Host) IsOutdated(program hostos.Program) bool {
	return h.Supervisor.IsOutdated(*program.Render())
}

// Ensure implements hostos.OS.
func (h *Host) Ensure(ctx context.Context, program hostos.Program) supervisor.State {
	return h.Supervisor.Ensure(ctx, *program.Render())
}

// Executable implements hostos.OS.
func (h *Host) Executable(name string) string {
	target, _ := os.Readlink(filepath.Join(h.binDir(), name))
	return target
}

// SetUpNetwork implements hostos.OS.
func (h *Host) SetUpNetwork(node *protocol.Node) error {
	return errors.Join(h.noteBaseline(node), podnet.WardOffManagers(), podnet.Apply(node, h.cniDir()))
}

// RemoveNetwork implements hostos.OS.
func (h *Host) RemoveNetwork() error { return podnet.Remove() }

// ProxyRulesMissing implements hostos.OS.
func (h *Host) ProxyRulesMissing(node *protocol.Node) bool { return podnet.ProxyRulesMissing(node) }

// DropEmptiedProxyChains implements hostos.OS.
func (h *Host) DropEmptiedProxyChains() error { return podnet.DropEmptiedProxyChains() }

// RemoveGateway implements hostos.OS.
func (h *Host) RemoveGateway(configPath string) error { return gateway.Remove(configPath) }

// RemoveAnnouncer implements hostos.OS.
func (h *Host) RemoveAnnouncer(configPath string) error { return announcer.Remove(configPath) }

// Sessions implements hostos.OS.
func (h *Host) Sessions(ctx context.Context, _ []protocol.Router) ([]api.BGPSession, error) {
	return announcer.Sessions(ctx)
}

// Reboot implements hostos.OS.
func (h *Host) Reboot(ctx context.Context) error {
	if _, err := command.Output(ctx, "systemctl", "reboot"); err != nil {
		return fmt.Errorf("%w. Reboot the host by hand", err)
	}
	select {
	// Pods may hold it up, by default for ten minutes.
	case <-time.After(15 * time.Minute):
	case <-ctx.Done():
	}
	return errors.New("the host was told to reboot, and is still up. Reboot it by hand")
}

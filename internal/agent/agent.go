// Package agent makes one host match the plan that a manager has for it, and reports how the host stands.
// It keeps its last plan on disk, and follows it whether or not a manager answers.
package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/agent/node"
	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/protocol"
)

// Config is what an agent runs with.
type Config struct {
	// Servers are the managers' URLs. Servers, Token and Name are needed only until the host has joined.
	Servers []string
	Token   string
	Name    string
	DataDir string
	OS      hostos.OS
	// Binary lets managers upgrade the agent. By default it is the OS, if that is one.
	Binary hostos.Binary
	// Crowded agents share a process with thousands, which cannot spare each a descriptor to keep DataDir locked,
	// nor wait for the disk at each write.
	Crowded bool
	// Dial replaces the network, for simulations.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	Log  *slog.Logger
}

type agent struct {
	Config
	instance string
	manager  *managerLink
	status   *status
	// plans holds the newest plan that the worker has not seen yet.
	plans chan protocol.Plan
	// runner follows the plans of the claim that the host holds, if any. Only the worker touches it.
	runner *node.Runner
	// stop ends the agent's work.
	stop context.CancelCauseFunc
}

func run(ctx context.Context, config Config, stop context.CancelCauseFunc) error {
	lock, err := lockDataDir(config.DataDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if config.Crowded {
		_ = lock.Close()
		crowded.Store(true)
	}
	id, err := loadIdentity(config)
	if err != nil {
		return err
	}
	saved, err := loadState(config.DataDir)
	if err != nil {
		return err
	}
	if id.Certificate == "" {
		if err := joinPatiently(ctx, config, id); err != nil || ctx.Err() != nil {
			return err
		}
	}
	a := &agent{Config: config, instance: rand.Text(), status: newStatus(saved), plans: make(chan protocol.Plan, 1), stop: stop}
	a.reportUpgrade()
	if a.manager, err = newManagerLink(config, id); err != nil {
		return err
	}
	a.Log.Info("agent started", "host", id.Name)

	var running sync.WaitGroup
	running.Go(func() { a.work(ctx, saved) })
	a.inspect(ctx)
	running.Go(func() { a.keepInspecting(ctx) })
	a.stayConnected(ctx)
	running.Wait()
	return nil
}

// Wipe erases whatever claim the host holds. The host stays enrolled. The agent must not be running.
// Without eraseVolumes it refuses, and changes nothing, if the host holds local volumes.
func Wipe(ctx context.Context, config Config, eraseVolumes bool) error {
	lock, err := lockDataDir(config.DataDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	return wipeHeld(ctx, config, eraseVolumes)
}

// Erase is Wipe, and then removes the data directory with the host's identity.
func Erase(ctx context.Context, config Config, eraseVolumes bool) error {
	lock, err := lockDataDir(config.DataDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := wipeHeld(ctx, config, eraseVolumes); err != nil {
		return err
	}
	if err := config.OS.KeepFiles(nil); err != nil {
		return err
	}
	// Only what the agent made is removed, in case the directory was badly chosen.
	for _, name := range []string{UpgradeDir, stateFile, escrowFile, managersFile, IdentityFile, identityLock} {
		if err := os.RemoveAll(filepath.Join(config.DataDir, name)); err != nil {
			return err
		}
	}
	durable.RemovePartial(config.DataDir)
	_ = os.Remove(config.DataDir)
	return nil
}

// CheckNoVolumes returns an error if a wipe would erase local volumes. The agent may be running.
func CheckNoVolumes(config Config) error {
	saved, err := loadState(config.DataDir)
	if err != nil || saved.Node == nil {
		return err
	}
	count, err := config.OS.CountVolumes()
	if err == nil && count > 0 {
		err = fmt.Errorf("this host holds local volumes of cluster %s in /var/lib/muster/volumes (directories: %d), which may be their last copy. "+
			"Copy what is wanted, and run the command again with --erase-volumes", saved.Node.Cluster, count)
	}
	return err
}

func wipeHeld(ctx context.Context, config Config, eraseVolumes bool) error {
	if !eraseVolumes {
		if err := CheckNoVolumes(config); err != nil {
			return err
		}
	}
	saved, err := loadState(config.DataDir)
	if err != nil || saved.Node == nil {
		return err
	}
	saved.Node.EraseVolumes = eraseVolumes
	return saved.wipe(ctx, config.OS)
}

func (c *Config) complete() {
	if c.Log == nil {
		c.Log = slog.New(slog.DiscardHandler)
	}
	if c.Binary == nil {
		c.Binary, _ = c.OS.(hostos.Binary)
	}
	if c.Dial == nil {
		c.Dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	}
}

func lockDataDir(path string) (io.Closer, error) {
	lock, err := lockDir(path)
	if errors.Is(err, durable.ErrLocked) {
		return nil, fmt.Errorf("an agent is running on %s; stop it first, for instance with `systemctl stop muster-agent`", path)
	}
	return lock, err
}

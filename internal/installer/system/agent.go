//go:build linux

package system

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/agent/hostos/linux"
	"github.com/muster/muster/internal/enroll"
	"github.com/muster/muster/internal/installer/disks"
)

// joinTimeout is how long managers may be down.
const joinTimeout = 5 * time.Minute

// agentDir is the agent's directory within the data partition.
var agentDir = strings.TrimPrefix(enroll.DataDir, disks.DataDir+"/")

func (i *image) installAgent() error {
	program, err := os.Open(i.Program)
	if err != nil {
		return err
	}
	defer program.Close()
	unit := path.Join(unitDir, enroll.UnitName)
	// An image may bring settings of its own, such as a proxy.
	if !i.Has(enroll.SettingsPath) {
		err = i.put(enroll.SettingsPath, "", 0o600)
	}
	return errors.Join(err,
		i.Write(enroll.BinaryPath, program, 0o755),
		i.put(unit, enroll.Unit, 0o644),
		i.put(unit+".d/data.conf", "[Unit]\nRequiresMountsFor="+strings.Join(i.mountPoints(), " ")+"\n", 0o644),
		i.Link(path.Join(unitDir, "multi-user.target.wants", enroll.UnitName), unit),
	)
}

func (i *image) enrol(ctx context.Context) error {
	if err := i.dataSubdir(agentDir, 0o700); err != nil {
		return err
	}
	if i.Order.KeepData {
		if !i.data.Has(path.Join(agentDir, agent.IdentityFile)) {
			return errors.New("the data partition has lost the host's identity; give its data up and install with --erase")
		}
		// The binary is now the manager's, whatever the last upgrade had made it. Without this record, one that is under way is done again.
		return i.data.Remove(path.Join(agentDir, agent.UpgradeDir))
	}
	config := agent.Config{
		Servers: i.Order.Servers, Token: i.Order.JoinToken, Name: i.Order.Host, DataDir: filepath.Join(i.dataDir, agentDir), Log: i.Log,
	}
	// The identity is tied to the hardware as the installed agent will find it.
	var err error
	if config.OS, err = linux.New(linux.Options{DataDir: config.DataDir}); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, joinTimeout, fmt.Errorf("no manager has answered in %v; see the installer's log", joinTimeout))
	defer cancel()
	return agent.JoinOnceUp(ctx, config)
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/buildinfo"
	"github.com/muster/muster/internal/cli/progress"
	"github.com/muster/muster/internal/durable/blob"
)

type agentUpgradeOptions struct {
	request              api.AgentUpgradeRequest
	paths                []string
	status, cancel, wait bool
	timeout              time.Duration
}

func newUpgradeAgents(env *environment) *cobra.Command {
	var o agentUpgradeOptions
	cmd := &cobra.Command{
		Use: "agents", Short: "Roll a new muster binary through the fleet, without restarting tenants' programs", Args: cobra.NoArgs,
		Long: `Replace the agent's binary on every host, a few at a time. Each host tries the new binary, and installs it only once a manager
has welcomed it; otherwise the host keeps the old one and the upgrade stops. Upgrade the managers first.
The managers do the work, so it goes on without this command, and running it again continues it.`,
		Example: `  muster upgrade agents
  muster upgrade agents --binary muster-linux-amd64 --binary muster-linux-arm64 --at-once 20
  muster upgrade agents --status`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.request.AtOnce < 1 || o.request.Trial.Duration <= 0 {
				return usagef("--at-once and --trial must be positive")
			}
			manager, err := env.client()
			if err != nil {
				return err
			}
			upgrade, err := o.run(cmd.Context(), env, manager)
			if err != nil {
				return err
			}
			if upgrade.State == api.AgentUpgradeStopped && !o.cancel {
				return errors.New(describeAgentUpgrade(upgrade))
			}
			_, err = fmt.Fprintln(env.Out, describeAgentUpgrade(upgrade))
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&o.paths, "binary", nil, "a build of muster for Linux; one for each architecture (default: this program)")
	flags.IntVar(&o.request.AtOnce, "at-once", 5, "how many hosts to upgrade at a time, after the first")
	flags.DurationVar(&o.request.Trial.Duration, "trial", time.Minute, "how long a new agent has to reach a manager before its host falls back")
	flags.BoolVar(&o.wait, "wait", true, "follow the upgrade until it has reached every host that answers")
	flags.DurationVar(&o.timeout, "timeout", 0, "how long to follow it; 0 means no limit")
	flags.BoolVar(&o.status, "status", false, "say how the last upgrade stands, and start none")
	flags.BoolVar(&o.cancel, "cancel", false, "upgrade no further host")
	cmd.MarkFlagsMutuallyExclusive("status", "cancel", "binary")
	return cmd
}

func (o *agentUpgradeOptions) run(ctx context.Context, env *environment, manager *client.Client) (upgrade api.AgentUpgrade, err error) {
	switch {
	case o.status:
		return manager.AgentUpgrade(ctx)
	case o.cancel:
		return manager.CancelAgentUpgrade(ctx)
	}
	if err := o.upload(ctx, env, manager); err != nil {
		return upgrade, err
	}
	if upgrade, err = manager.UpgradeAgents(ctx, o.request); err != nil || !o.wait {
		return upgrade, err
	}
	err = follow(ctx, env, o.timeout, func(ctx context.Context) (string, bool, error) {
		upgrade, err = manager.AgentUpgrade(ctx)
		return describeAgentUpgrade(upgrade), upgrade.State != api.AgentUpgradeRunning, err
	})
	if err != nil {
		err = fmt.Errorf("%w. The upgrade goes on; see `muster upgrade agents --status`", err)
	}
	return upgrade, err
}

// upload judges every file before it sends any.
func (o *agentUpgradeOptions) upload(ctx context.Context, env *environment, manager *client.Client) error {
	if len(o.paths) == 0 {
		self, err := os.Executable()
		if err != nil {
			return err
		}
		o.paths = []string{self}
	}
	for _, path := range o.paths {
		if _, err := os.Stat(path); err != nil {
			return fmt.Errorf("--binary: %w", err)
		}
		build, err := buildinfo.Read(path)
		switch {
		case err != nil:
			return fmt.Errorf("%s cannot be an agent: %w", path, err)
		case build.OS != "linux":
			return fmt.Errorf("%s is for %s; give a build for Linux with --binary", path, build.OS)
		case slices.ContainsFunc(o.request.Binaries, func(b api.AgentBinary) bool { return b.Architecture == build.Architecture }):
			return usagef("%s is a second --binary for %s; give one for each architecture", path, build.Architecture)
		}
		o.request.Binaries = append(o.request.Binaries, api.AgentBinary{Architecture: build.Architecture, Version: build.Version})
	}
	for i, path := range o.paths {
		digest, size, err := blob.Measure(path)
		if err != nil {
			return err
		}
		binary := &o.request.Binaries[i]
		binary.Digest = digest
		begin := func() { fmt.Fprintf(env.ErrOut, "Uploading muster for %s (%d MiB)\n", binary.Architecture, size>>20) }
		if err := manager.EnsureFile(ctx, digest, path, begin); err != nil {
			return err
		}
	}
	return nil
}

func describeAgentUpgrade(upgrade api.AgentUpgrade) string {
	line := fmt.Sprintf("%s: %d of %d agents upgraded", upgrade.State, upgrade.Upgraded, upgrade.Hosts)
	if upgrade.Message != "" {
		line += "; " + upgrade.Message
	}
	return progress.Clean(line)
}

package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/enroll"
)

func newAgentInstall(env *environment) *cobra.Command {
	var settings enroll.Settings
	cmd := &cobra.Command{
		Use: "install", Short: "Join this machine, and run the agent as a systemd service", Args: cobra.NoArgs,
		Long: "Copy muster to " + enroll.BinaryPath + ", join, and start " + enroll.UnitName + ". Running it again is harmless,\n" +
			"and from a newer muster it upgrades the agent. Every flag can be set by a variable, such as MUSTER_TOKEN.",
		Example: "  sudo muster agent install --server https://10.0.0.5:7443 --token TOKEN",
		PreRunE: flagsFromVariables,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkNodeCIDR(settings.NodeCIDR); err != nil {
				return usageError{err}
			}
			changed, err := enroll.Install(cmd.Context(), settings)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(env.Out, enroll.UnitName, orUnchanged(changed, "started"))
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&settings.Servers, "server", nil, "a manager's URL")
	flags.StringVar(&settings.Token, "token", "", "a join token; it is not stored")
	flags.StringVar(&settings.Name, "name", "", "the host's name (default: the hostname in lower case)")
	flags.StringVar(&settings.NodeCIDR, "node-cidr", "", "use the machine's address in this network (default: the one that routes to the manager)")
	return cmd
}

func newAgentUninstall(env *environment) *cobra.Command {
	var eraseVolumes bool
	cmd := &cobra.Command{
		Use: "uninstall", Short: "Stop the agent, erase its cluster's data, and remove it", Args: cobra.NoArgs,
		Long: "Stop the agent and all that it runs, erase what a cluster keeps on this machine and the host's identity, and remove\n" +
			"the service and the binary. The manager keeps the Host until `muster host forget`.",
		Example: "  sudo muster agent uninstall",
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := (&agentOptions{dataDir: enroll.DataDir}).config(env)
			if err == nil && !eraseVolumes {
				// A refusal must come before the service is stopped.
				err = agent.CheckNoVolumes(config)
			}
			if err != nil {
				return err
			}
			if err := enroll.Uninstall(cmd.Context(), func(ctx context.Context) error { return agent.Erase(ctx, config, eraseVolumes) }); err != nil {
				return err
			}
			_, err = fmt.Fprintln(env.Out, enroll.UnitName, "removed")
			return err
		},
	}
	cmd.Flags().BoolVar(&eraseVolumes, "erase-volumes", false, eraseVolumesUsage)
	return cmd
}

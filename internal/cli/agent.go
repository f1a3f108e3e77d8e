package cli

import (
	"fmt"
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/agent"
)

type agentOptions struct {
	servers                                  []string
	token, name, dataDir, imageDir, nodeCIDR string
}

func newAgent(env *environment) *cobra.Command {
	cmd := agentCommand(env, &cobra.Command{
		Use:   "agent",
		Short: "Run the agent of this host",
		Long: "Run the agent of this host. It joins with --server and --token, and needs neither afterwards.\n" +
			"The programs that it starts outlive it. Every flag can be set by a variable, such as MUSTER_TOKEN.",
		Example: "  MUSTER_TOKEN=muster1.… muster agent --server https://10.0.0.2:7443",
	}, func(cmd *cobra.Command, config agent.Config) error { return runAgent(cmd.Context(), config) })

	cmd.AddCommand(agentCommand(env, &cobra.Command{
		Use: "join", Short: "Enrol this host and exit",
		Example: "  MUSTER_TOKEN=muster1.… muster agent join --server https://10.0.0.2:7443",
	}, func(cmd *cobra.Command, config agent.Config) error {
		name, err := agent.Join(cmd.Context(), config)
		if err == nil {
			fmt.Fprintf(env.Out, "host %s is enrolled\n", name)
		}
		return err
	}))
	cmd.AddCommand(newAgentWipe(env), newAgentInstall(env), newAgentUninstall(env), newAgentKubeconfig(env))
	return cmd
}

const eraseVolumesUsage = "erase the host's local volumes too; without it, a host that holds any is left as it is"

func newAgentWipe(env *environment) *cobra.Command {
	var eraseVolumes bool
	cmd := agentCommand(env, &cobra.Command{
		Use: "wipe", Short: "Erase the cluster that this host runs, without a manager's order",
		Long:    "Erase the cluster that this host runs, etcd's data included. It is for a host that its site has no record of. Stop the agent first.",
		Example: "  systemctl stop muster-agent && muster agent wipe && systemctl start muster-agent",
	}, func(cmd *cobra.Command, config agent.Config) error {
		return agent.Wipe(cmd.Context(), config, eraseVolumes)
	})
	cmd.Flags().BoolVar(&eraseVolumes, "erase-volumes", false, eraseVolumesUsage)
	return cmd
}

// agentCommand gives a command the agent's flags, and runs it with the configuration that they describe.
func agentCommand(env *environment, cmd *cobra.Command, run func(*cobra.Command, agent.Config) error) *cobra.Command {
	var o agentOptions
	flags := cmd.Flags()
	flags.StringSliceVar(&o.servers, "server", nil, "a manager's URL; may be repeated")
	flags.StringVar(&o.token, "token", "", "a join token from \"muster token create\"; MUSTER_TOKEN keeps it out of the process list")
	flags.StringVar(&o.name, "name", "", "the Host's name (default: the hostname, in lower case)")
	flags.StringVar(&o.nodeCIDR, "node-cidr", "", "use the address in this range (default: the one that reaches the manager)")
	flags.StringVar(&o.dataDir, "data-dir", "/var/lib/muster/agent", "where the host's identity, its plan and its cluster's data are kept")
	flags.StringVar(&o.imageDir, "image-dir", "/etc/muster/images", "image archives (*.tar) to import into containerd")
	cmd.Args, cmd.PreRunE = cobra.NoArgs, flagsFromVariables
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := o.config(env)
		if err != nil {
			return err
		}
		return run(cmd, config)
	}
	return cmd
}

func (o *agentOptions) config(env *environment) (agent.Config, error) {
	config := agent.Config{Servers: o.servers, Token: o.token, Name: o.name, DataDir: o.dataDir, Log: env.serviceLog()}
	nodeCIDR, err := netip.ParsePrefix(o.nodeCIDR)
	if err != nil && o.nodeCIDR != "" {
		return config, usagef("--node-cidr %q is not a range; write it like 10.0.0.0/24", o.nodeCIDR)
	}
	config.OS, err = newHostOS(config, o.imageDir, nodeCIDR)
	return config, err
}

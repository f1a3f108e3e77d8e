package cli

import (
	"net"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/gateway/jump"
)

func newJumpProgram(env *environment) *cobra.Command {
	var listen, config, agentDir string
	cmd := &cobra.Command{
		Use: "jump --listen ADDR --config FILE --agent-dir DIR", Short: "Serve a cluster's SSH jump host",
		Example: "  muster program jump --listen :7448 --config jump.json --agent-dir /var/lib/muster/agent", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if listen == "" || config == "" || agentDir == "" {
				return usagef("--listen, --config and --agent-dir are all needed")
			}
			listener, err := net.Listen("tcp", listen)
			if err != nil {
				return err
			}
			log := env.serviceLog()
			return jump.Serve(cmd.Context(), listener, config, agent.JumpManager{DataDir: agentDir, Log: log}, log)
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "", "address to serve on")
	cmd.Flags().StringVar(&config, "config", "", "JSON file with the keys and the hosts; changes are followed")
	cmd.Flags().StringVar(&agentDir, "agent-dir", "", "the agent's data directory, whose identity reaches the managers")
	return cmd
}

package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/buildinfo"
)

func newRoot(env *environment) *cobra.Command {
	root := &cobra.Command{
		Use:           "muster",
		Short:         "Turn a pool of Linux machines into highly available Kubernetes clusters",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	env.addFlags(root.PersistentFlags())
	root.AddCommand(newServer(env), newAgent(env), newVersion(env), newBackup(env), newRestore(env))
	root.AddCommand(slices.Concat(resourceCommands(env), inventoryCommands(env), networkCommands(env), labCommands(env),
		appCommands(env), lifecycleCommands(env), gatewayCommands(env), memberCommands(env))...)
	return root
}

func newVersion(env *environment) *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print Muster's version", Example: "  muster version", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprintln(env.Out, "muster", buildinfo.Version())
			return err
		},
	}
}

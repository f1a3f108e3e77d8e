package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/cli/progress"
)

func newHostReplace(env *environment) *cobra.Command {
	change := change{timeout: rolloutTimeout}
	var cancel bool
	cmd := &cobra.Command{
		Use: "replace NAME", Short: "Have another host take this one's place in its cluster", Args: cobra.ExactArgs(1),
		Long: `Cordon a host and have another take its place: a standby if its group has one. A live host leaves once its successor serves,
and is drained and wiped. A silent one is switched off, and quarantined until it returns. Without a host that fits, nothing changes.`,
		Example: "  muster host replace h7 --wait",
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, name := cmd.Context(), args[0]
			manager, err := env.client()
			if err != nil {
				return err
			}
			cluster, _, err := holderOf(ctx, manager, name)
			if err != nil {
				return err
			}
			done := "is being replaced"
			if cancel {
				done, err = "stays, and is still cordoned", manager.CancelReplacement(ctx, name)
			} else if err = manager.ReplaceHost(ctx, name); err == nil {
				err = cordon(ctx, manager, name)
			}
			if err != nil {
				return err
			}
			if _, err := fmt.Fprintf(env.Out, "host/%s %s\n", name, done); err != nil || !change.wait || cluster == nil {
				return err
			}
			return progress.Wait(ctx, manager, []progress.Target{progress.TargetOf(cluster, false)}, change.timeout, env.ErrOut)
		},
	}
	cmd.Flags().BoolVar(&cancel, "cancel", false, "take back a replacement for which no host has been found")
	change.addFlags(cmd)
	return cmd
}

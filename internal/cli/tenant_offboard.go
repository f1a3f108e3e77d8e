package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/text"
)

func newOffboard(env *environment) *cobra.Command {
	var request api.OffboardRequest
	wait, timeout := true, rolloutTimeout
	cmd := &cobra.Command{
		Use: "offboard NAMESPACE", Short: "End a tenant's rights, and destroy all that its namespace holds", Args: cobra.ExactArgs(1),
		Long: `End a tenant's rights, and destroy its clusters, Apps, Secrets, snapshots, events and tokens, so that the name can go to another team.
This cannot be undone. Volumes, snapshots and protected clusters each need their flag; without it nothing changes.

The managers do the work, so the command may be cut off. Run it again to follow them.`,
		Example: "  muster offboard shop --dry-run\n  muster offboard shop --erase-snapshots --erase-volumes",
		RunE: env.withManager(func(ctx context.Context, manager *client.Client, args []string) error {
			namespace := args[0]
			state, err := manager.Offboard(ctx, namespace, request)
			if err != nil {
				return err
			}
			if err := printRows(env.Out, "", []string{"DESTROYS", "COUNT", "NAMES"}, state.Holds, holdingRow); err != nil {
				return err
			}
			outcome := "is being offboarded"
			switch {
			case request.DryRun && len(state.Missing) > 0:
				outcome = "would be offboarded with " + strings.Join(state.Missing, " ") + " (dry run)"
			case request.DryRun:
				outcome = "would be offboarded (dry run)"
			case wait:
				outcome = "offboarded"
				if err := follow(ctx, env, timeout, func(ctx context.Context) (string, bool, error) {
					now, err := manager.Offboarding(ctx, namespace)
					return now.WaitsFor, !now.Running, err
				}); err != nil {
					return fmt.Errorf("%w. The managers go on; to follow them, run `muster offboard %s`", err, namespace)
				}
			}
			fmt.Fprintf(env.Out, "namespace/%s %s\n", namespace, outcome)
			for _, note := range state.Notes {
				fmt.Fprintf(env.ErrOut, "%s.\n", note)
			}
			return nil
		}),
	}
	flags := cmd.Flags()
	flags.BoolVar(&request.EraseVolumes, "erase-volumes", false, "give up the data on the clusters' hosts")
	flags.BoolVar(&request.EraseSnapshots, "erase-snapshots", false, "give up the snapshots, and take no last ones")
	flags.BoolVar(&request.IgnoreProtection, "ignore-protection", false, "also delete clusters that have spec.deletionProtection")
	flags.BoolVar(&request.DryRun, "dry-run", false, "only list what would be destroyed, and the flags that it takes")
	flags.BoolVar(&wait, "wait", wait, "return once nothing is left")
	flags.DurationVar(&timeout, "timeout", timeout, "how long to wait; 0 means no limit")
	return cmd
}

func holdingRow(h api.Holding) []string {
	names := text.List(h.Names)
	if h.Kind == "events" {
		names = ""
	}
	return []string{h.Kind, fmt.Sprint(len(h.Names)), names}
}

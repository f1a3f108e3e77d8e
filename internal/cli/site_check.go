package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster/muster/client"
)

func newCheck(env *environment) *cobra.Command {
	return &cobra.Command{
		Use: "check", Short: "Verify that no host or address has two owners", Example: "  muster check", Args: cobra.NoArgs,
		RunE: env.withManager(func(ctx context.Context, manager *client.Client, _ []string) error {
			result, err := manager.Check(ctx)
			if err != nil {
				return err
			}
			for _, conflict := range result.Conflicts {
				fmt.Fprintln(env.Out, conflict)
			}
			if len(result.Conflicts) > 0 {
				return fmt.Errorf("conflicts at revision %d: %d", result.Revision, len(result.Conflicts))
			}
			_, err = fmt.Fprintf(env.Out, "ok: nothing has two owners (revision %d, allocations %d, hosts %d, ranges %d)\n",
				result.Revision, result.Allocations, result.Hosts, result.Ranges)
			return err
		}),
	}
}

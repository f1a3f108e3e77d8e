package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/client"
)

func newMember(env *environment) *cobra.Command {
	return parent("member", "Add managers, and take them out of the embedded store", newMemberToken(env), newMemberList(env), newMemberRemove(env))
}

func newMemberToken(env *environment) *cobra.Command {
	var ttl metav1.Duration
	cmd := &cobra.Command{
		Use: "token", Short: "Print a new token that managers join with", Args: cobra.NoArgs,
		Long:    "Print a new token that managers join with. Whoever has it can get the site's encryption key and all of its records.",
		Example: "  muster member token\n  MUSTER_TOKEN=muster1.... muster server --join https://m1.example:7443",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if ttl.Duration <= 0 {
				return usagef("--ttl must be positive, such as 1h")
			}
			manager, err := env.client()
			if err != nil {
				return err
			}
			token, err := manager.CreateManagerToken(cmd.Context(), ttl)
			if err != nil {
				return err
			}
			if _, err := fmt.Fprintln(env.Out, token.Token); err != nil {
				return err
			}
			fmt.Fprintf(env.ErrOut, "The token expires at %s, and cannot be shown again.\n", token.Expires.Format(time.RFC3339))
			return nil
		},
	}
	cmd.Flags().DurationVar(&ttl.Duration, "ttl", time.Hour, "how long the token works")
	return cmd
}

func newMemberList(env *environment) *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the members of the embedded store, running or not", Example: "  muster member list", Args: cobra.NoArgs,
		RunE: env.withManager(func(ctx context.Context, manager *client.Client, _ []string) error {
			members, err := manager.StoreMembers(ctx)
			if err != nil {
				return err
			}
			return printRows(env.Out, "", []string{"NAME", "ADDRESS", "VOTES", "HEALTHY"}, members, func(m client.StoreMember) []string {
				return []string{cmp.Or(m.Name, "<not started>"), m.Address, fmt.Sprint(m.Votes), fmt.Sprint(m.Healthy)}
			})
		}),
	}
}

func newMemberRemove(env *environment) *cobra.Command {
	return &cobra.Command{
		Use: "remove NAME", Short: "Take a manager out of the embedded store, unless that would cost it its majority", Args: cobra.ExactArgs(1),
		Long:    "Take a manager out of the embedded store, unless that would cost it its majority. If the manager runs, it exits.\nOne that never started is named by its address.",
		Example: "  muster member remove m3\n  muster member remove 10.0.0.7:7443",
		RunE: env.withManager(func(ctx context.Context, manager *client.Client, args []string) error {
			left, err := manager.RemoveStoreMember(ctx, args[0])
			if err != nil {
				return err
			}
			if len(left) == 2 && !slices.ContainsFunc(left, func(member client.StoreMember) bool { return !member.Votes }) {
				fmt.Fprintln(env.ErrOut, "Two voting members are left, and the store needs both. Join a third, or remove one more.")
			}
			_, err = fmt.Fprintf(env.Out, "member/%s removed\n", args[0])
			return err
		}),
	}
}

package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

func newRestoreReview(env *environment) *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use: "review", Short: "Show how a restored site differs from what its hosts hold", Args: cobra.NoArgs,
		Example: "  muster restore review\n  muster restore review -o json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if output != "" && output != "json" {
				return usagef("--output %q is not known; give json, or leave it out", output)
			}
			site, err := env.client()
			if err != nil {
				return err
			}
			review, err := site.ReviewRestore(cmd.Context())
			if err != nil {
				return err
			}
			if output == "json" {
				return json.NewEncoder(env.Out).Encode(review)
			}
			return printReview(env.Out, review)
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "json, which names every host")
	return cmd
}

func newRestoreResume(env *environment) *cobra.Command {
	return &cobra.Command{
		Use: "resume", Short: "End the freeze of a restored site", Args: cobra.NoArgs, Example: "  muster restore resume",
		Long: "Take back the clusters that are newer than the backup, and end the freeze of a restored site.\n" +
			"Clusters and hosts that have changed since the backup, or have not reported, stay held and keep running.",
		RunE: env.withManager(func(ctx context.Context, manager *client.Client, _ []string) error {
			review, err := manager.ResumeRestore(ctx)
			if err != nil {
				return err
			}
			return printReview(env.Out, review)
		}),
	}
}

func newRestoreAccept(env *environment) *cobra.Command {
	cluster := &cobra.Command{
		Use: "cluster NAME", Short: "Manage a cluster again that was made or changed after the backup", Args: cobra.ExactArgs(1),
		Long: "Take a cluster back as it runs, from the sealed records on its control-plane hosts: its keys, spec, hosts, Apps and Secrets.\n" +
			"If they keep none, only its hosts and version are taken, so first apply the latest manifests of the cluster and its Apps.",
		Example: "  muster restore accept cluster shop",
		RunE: func(cmd *cobra.Command, args []string) error {
			site, namespace, err := env.clientAndNamespace()
			if err != nil {
				return err
			}
			if err := site.AcceptCluster(cmd.Context(), namespace, args[0]); err != nil {
				return err
			}
			_, err = fmt.Fprintf(env.Out, "cluster/%s accepted\n", args[0])
			return err
		},
	}
	host := &cobra.Command{
		Use: "host NAME...", Short: "Vouch that hosts which have not reported hold only what the store says", Args: cobra.MinimumNArgs(1),
		Long:    "Vouch that hosts which have not reported hold only what the store says. If one runs a newer cluster, its addresses may be given out again.",
		Example: "  muster restore accept host h7 h8",
		RunE: env.withManager(func(ctx context.Context, manager *client.Client, args []string) error {
			for _, name := range args {
				if err := manager.AcceptHost(ctx, name); err != nil {
					return err
				}
				fmt.Fprintf(env.Out, "host/%s accepted\n", name)
			}
			return nil
		}),
	}
	return parent("accept", "Settle a difference that the review shows", cluster, host)
}

func printReview(to io.Writer, review api.Review) error {
	if review.Epoch == 0 {
		_, err := fmt.Fprintln(to, "This site has never been restored.")
		return err
	}
	var out strings.Builder
	fmt.Fprintf(&out, "Epoch %d: restored at %s from a backup of %s.\n", review.Epoch, review.Restored.Format(time.RFC3339), review.BackupTaken.Format(time.RFC3339))
	for _, d := range review.Differences {
		fmt.Fprintf(&out, "\n%s\n  %s\n  Next: %s.\n", strings.TrimSpace(string(d.Kind)+" "+d.Name), strings.Join(d.Found, "\n  "), d.Next)
	}
	if !slices.ContainsFunc(review.Differences, func(d api.Difference) bool { return d.Kind != api.OldTokens && d.Kind != api.StoppedOffboarding }) {
		out.WriteString("\nEvery host agrees with the store.\n")
	}
	if review.Frozen {
		out.WriteString("\nThe site is frozen. `muster restore resume` ends that for all that agrees with the store.\n")
	} else {
		out.WriteString("\nThe site is not frozen.\n")
	}
	_, err := io.WriteString(to, out.String())
	return err
}

package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

func newReboot(env *environment) *cobra.Command {
	return patchCluster(env, "reboot", "rebooting", "Drain and reboot a cluster's hosts one by one, as for a kernel patch", func() string {
		return fmt.Sprintf(`{"rollout": {"reboot": %q}}`, time.Now().UTC().Format(time.RFC3339Nano))
	})
}

func newPause(env *environment) *cobra.Command {
	return patchCluster(env, "pause", "paused", "Stop a cluster's scaling, repair, upgrades and snapshots where they are", func() string { return `{"paused": true}` })
}

func newResume(env *environment) *cobra.Command {
	return patchCluster(env, "resume", "resumed", "Let a paused cluster's changes go on", func() string { return `{"paused": null}` })
}

// patchCluster returns a command that merges JSON into clusters' specs.
func patchCluster(env *environment, verb, done, short string, spec func() string) *cobra.Command {
	selection := selection{change: change{timeout: rolloutTimeout}}
	cmd := &cobra.Command{
		Use: verb + " (CLUSTER | -l SELECTOR | -A)", Short: short, Args: cobra.MaximumNArgs(1),
		Example: "  muster " + verb + " shop\n  muster " + verb + " -A -l stage=test --dry-run",
		RunE: func(cmd *cobra.Command, args []string) error {
			name, _, err := selection.takeName(cmd, args, 0)
			if err != nil {
				return err
			}
			return selection.run(cmd, env, name, done, func(*client.Client, *api.Cluster, *string) (string, error) { return spec(), nil })
		},
	}
	selection.addFlags(cmd, verb != "pause")
	return cmd
}

func clusterName(arg string) string { return strings.TrimPrefix(arg, "cluster/") }

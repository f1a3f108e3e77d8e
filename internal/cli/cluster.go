package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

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

// patchCluster returns a command that merges JSON into a cluster's spec.
func patchCluster(env *environment, verb, done, short string, spec func() string) *cobra.Command {
	change := change{timeout: rolloutTimeout}
	cmd := &cobra.Command{
		Use: verb + " CLUSTER", Short: short, Example: "  muster " + verb + " shop", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return change.run(cmd, env, done, func(manager *client.Client, namespace string) (metav1.Object, error) {
				return manager.Clusters(namespace).Patch(cmd.Context(), clusterName(args[0]), types.MergePatchType, []byte(`{"spec": `+spec()+`}`), metav1.PatchOptions{})
			})
		},
	}
	if verb != "pause" {
		change.addFlags(cmd)
	}
	return cmd
}

func clusterName(arg string) string { return strings.TrimPrefix(arg, "cluster/") }

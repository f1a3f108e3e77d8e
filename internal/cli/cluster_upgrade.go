package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/release"
)

// rolloutTimeout is how long --wait waits by default for what goes through a cluster host by host.
const rolloutTimeout = 2 * time.Hour

func newUpgrade(env *environment) *cobra.Command {
	change := change{timeout: rolloutTimeout}
	var version string
	cmd := &cobra.Command{
		Use: "upgrade CLUSTER [VERSION]", Short: "Upgrade a cluster's Kubernetes in place, or the agents", Args: cobra.RangeArgs(1, 2),
		Long: `Set a cluster's spec.version. Muster takes a snapshot, and then upgrades the API servers, the controllers and the nodes in turn.
Without a version, it takes the newest Release that the cluster can move to. Name a cluster that is called agents as cluster/agents.

A later "muster apply" of a file that has the old minor version is refused, so change the file too.`,
		Example: "  muster upgrade shop v1.34.3 --wait",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 2 {
				version = args[1]
			}
			if version != "" {
				if version, err = release.ParseVersion(version); err != nil {
					return usageError{err}
				}
			}
			name := clusterName(args[0])
			return change.run(cmd, env, "upgrading", func(manager *client.Client, namespace string) (metav1.Object, error) {
				cluster, err := manager.Clusters(namespace).Get(cmd.Context(), name, metav1.GetOptions{})
				if err != nil {
					return nil, err
				}
				releases, err := manager.Releases().List(cmd.Context(), metav1.ListOptions{})
				if err != nil {
					return nil, err
				}
				target, err := upgradeTarget(cluster, releases.Items, version)
				if err != nil {
					return nil, err
				}
				return manager.Clusters(namespace).Patch(cmd.Context(), name, types.MergePatchType, fmt.Appendf(nil, `{"spec": {"version": %q}}`, target), metav1.PatchOptions{})
			})
		},
	}
	cmd.Flags().StringVar(&version, "to", "", "the version, in place of the second argument")
	change.addFlags(cmd)
	cmd.AddCommand(newUpgradeAgents(env))
	return cmd
}

// upgradeTarget checks the wished version, or without one picks the newest Release that the cluster can move to.
func upgradeTarget(cluster *api.Cluster, releases []api.Release, wish string) (string, error) {
	oldest, newest := cluster.Status.Version, cmp.Or(cluster.Status.UpgradingTo, cluster.Status.Version)
	if why := api.VersionObjection(oldest, newest, wish); wish != "" && why != "" {
		return "", fmt.Errorf("cluster %q cannot move to %s: %s", cluster.Name, wish, why)
	}
	best := oldest
	for _, candidate := range releases {
		if candidate.Name == wish {
			return wish, nil
		}
		if api.VersionObjection(oldest, newest, candidate.Name) == "" && api.CompareVersions(candidate.Name, best) > 0 {
			best = candidate.Name
		}
	}
	switch {
	case wish != "":
		return "", fmt.Errorf("the site has no Release %s. Have an administrator run `muster release add %[1]s`", wish)
	case best == oldest:
		return "", fmt.Errorf("the site has no newer Release that cluster %q can move to from %s. Have an administrator add one with `muster release add VERSION`", cluster.Name, oldest)
	}
	return best, nil
}

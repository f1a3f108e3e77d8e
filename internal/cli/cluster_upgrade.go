package cli

import (
	"cmp"
	"fmt"
	"slices"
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
Without a version, it takes the newest Release that the cluster can move to. With one, it takes that version's newest revision,
unless it names a revision, as v1.34.3-r1 does. Name a cluster that is called agents as cluster/agents.

A later "muster apply" of a file that has the old minor version is refused, so change the file too.`,
		Example: "  muster upgrade shop v1.34.3 --wait\n  muster upgrade shop v1.34.3-r2",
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

// upgradeTarget returns the spec.version for the newest Release that the wish, which may be empty, allows and the cluster can move to.
func upgradeTarget(cluster *api.Cluster, releases []api.Release, wish string) (string, error) {
	oldest, newest := cluster.Status.Version, cmp.Or(cluster.Status.UpgradingTo, cluster.Status.Version)
	if why := api.VersionObjection(oldest, newest, wish); wish != "" && why != "" {
		return "", fmt.Errorf("cluster %q cannot move to %s: %s", cluster.Name, wish, why)
	}
	objection := func(to *api.Release) (why string) {
		for _, from := range releases {
			if from.Name == oldest || from.Name == newest {
				why = cmp.Or(why, to.Objection(&from))
			}
		}
		return why
	}
	releases = slices.SortedFunc(slices.Values(releases), func(a, b api.Release) int { return api.CompareVersions(b.Name, a.Name) })
	var refusal error
	for _, candidate := range releases {
		if !api.AllowsRelease(wish, candidate.Name) || api.VersionObjection(oldest, newest, candidate.Name) != "" {
			continue
		}
		// Standing still is no answer while a newer one is refused.
		if api.CompareVersions(candidate.Name, oldest) <= 0 && (wish == "" || refusal != nil && api.AllowsRelease(wish, oldest)) {
			break
		}
		why := objection(&candidate)
		if why == "" {
			return versionFor(candidate.Name, releases), nil
		}
		refusal = cmp.Or(refusal, fmt.Errorf("cluster %q cannot move to %s: %s", cluster.Name, candidate.Name, why))
	}
	switch {
	case refusal != nil:
		return "", refusal
	case wish != "":
		return "", fmt.Errorf("the site has no Release %s. Have an administrator run `muster release add %[1]s`", wish)
	}
	return "", fmt.Errorf("the site has no newer Release that cluster %q can move to from %s. Have an administrator add one with `muster release add VERSION`", cluster.Name, oldest)
}

// versionFor returns a spec.version that leads to one Release, whichever the cluster has.
func versionFor(name string, releases []api.Release) string {
	if slices.ContainsFunc(releases, func(other api.Release) bool { return other.Name != name && api.KubernetesOf(other.Name) == name }) {
		return api.ExactVersion(name, 1)
	}
	return name
}

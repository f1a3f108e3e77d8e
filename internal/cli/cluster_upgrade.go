package cli

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/release"
)

// rolloutTimeout is how long --wait waits by default for what goes through a cluster host by host.
const rolloutTimeout = 2 * time.Hour

func newUpgrade(env *environment) *cobra.Command {
	selection := selection{change: change{timeout: rolloutTimeout}}
	var version string
	cmd := &cobra.Command{
		Use: "upgrade (CLUSTER | -l SELECTOR | -A) [VERSION]", Short: "Upgrade a cluster's Kubernetes in place, or the agents", Args: cobra.MaximumNArgs(2),
		Long: `Set a cluster's spec.version. Muster takes a snapshot, and then upgrades the API servers, the controllers and the nodes in turn.
Without a version, it takes the newest Release that the cluster can move to. With one, it takes that version's newest revision,
unless it names a revision, as v1.34.3-r1 does. Name a cluster that is called agents as cluster/agents.

A later "muster apply" of a file that has the old minor version is refused, so change the file too.
The clusters that -l or -A select all begin at once. To go wave by wave, change their template instead.`,
		Example: "  muster upgrade shop v1.34.3 --wait\n  muster upgrade shop v1.34.3-r2\n  muster upgrade -A -l stage=test v1.34.3 --dry-run",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			name, args, err := selection.takeName(cmd, args, 1)
			if err != nil {
				return err
			}
			if len(args) == 1 {
				version = args[0]
			}
			if version != "" {
				if version, err = release.ParseVersion(version); err != nil {
					return usageError{err}
				}
			}
			var releases *api.ReleaseList
			return selection.run(cmd, env, name, "upgrading", func(manager *client.Client, cluster *api.Cluster, done *string) (_ string, err error) {
				if releases == nil {
					if releases, err = manager.Releases().List(cmd.Context(), metav1.ListOptions{}); err != nil {
						releases = nil
						return "", err
					}
				}
				target, err := upgradeTarget(cluster, releases.Items, version)
				if template := cluster.Spec.Template; err == nil && template != "" && cluster.Spec.Version == "" && cluster.InEffect().Version != "" {
					if target == cluster.InEffect().Version {
						return "", unchangedError{fmt.Errorf("cluster %q has %s from template %s already", cluster.Name, target, template)}
					}
					*done += fmt.Sprintf(" to %s, which is then its own and no longer follows template %s", target, template)
				} else if name == "" || selection.dryRun != "none" {
					*done += " to " + target
				}
				return fmt.Sprintf(`{"version": %q}`, target), err
			})
		},
	}
	cmd.Flags().StringVar(&version, "to", "", "the version, in place of the second argument")
	selection.addFlags(cmd, true)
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
	return "", unchangedError{fmt.Errorf("the site has no newer Release that cluster %q can move to from %s. Have an administrator add one with `muster release add VERSION`", cluster.Name, oldest)}
}

// versionFor returns a spec.version that leads to one Release, whichever the cluster has.
func versionFor(name string, releases []api.Release) string {
	if slices.ContainsFunc(releases, func(other api.Release) bool { return other.Name != name && api.KubernetesOf(other.Name) == name }) {
		return api.ExactVersion(name, 1)
	}
	return name
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/importer"
)

func newPlan(env *environment) *cobra.Command {
	var (
		files, hostFiles []string
		options          importer.Options
		output           string
	)
	cmd := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "Show which hosts a cluster would get, or why it would not fit",
		Long: `Show which hosts each Cluster in a file would get, or why it would not fit. Nothing is claimed.
The manager makes the checks that a claim does: hosts, the Release, addresses and the Tenant's limits.
For a cluster that exists, show also which hosts it would give up, and the data that they hold.

With --hosts no manager is needed: the hosts come from Host manifests or from anything that import
reads, and count as available. Only they are checked. The exit status is 1 when a cluster does not fit.`,
		Example: "  muster plan -f shop.yaml\n  muster plan -f shop.yaml --hosts hosts.csv -o json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if len(files) == 0 {
				return usagef("name the Cluster's file with -f")
			}
			if output != "" && output != "wide" && output != "json" {
				return usagef("--output is %q, and must be wide or json", output)
			}
			wanted, err := readInventory(env, files, options)
			if err != nil {
				return err
			}
			if len(wanted.Clusters) == 0 {
				return errors.New("-f names no Cluster or SIPCluster; files of hosts go with --hosts")
			}
			var plans []api.Plan
			if len(hostFiles) > 0 {
				plans, err = planOffline(env, hostFiles, options, wanted.Clusters)
			} else {
				plans, err = planOnline(cmd.Context(), env, wanted.Clusters)
			}
			if err != nil {
				return err
			}
			var status error
			for _, plan := range plans {
				if err := printPlan(env.Out, plan, output); err != nil {
					return err
				}
				if !plan.Feasible {
					status = exitStatus(exitFailed)
				}
			}
			return status
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&files, "filename", "f", nil, "a file with Clusters, or - for standard input")
	flags.StringArrayVar(&hostFiles, "hosts", nil, "plan on the hosts in this file, without a manager; may be repeated")
	flags.StringVar(&options.Network, "network", "", "as for import")
	flags.StringVarP(&output, "output", "o", "", "json, or wide to list rejected hosts for a cluster that fits too")
	return cmd
}

func planOnline(ctx context.Context, env *environment, clusters []*api.Cluster) ([]api.Plan, error) {
	manager, err := env.client()
	if err != nil {
		return nil, fmt.Errorf("%w, or plan without a manager with --hosts", err)
	}
	namespace, err := env.namespace()
	if err != nil {
		return nil, err
	}
	for _, cluster := range clusters {
		cluster.ObjectMeta = metav1.ObjectMeta{Name: cluster.Name, Namespace: cmp.Or(cluster.Namespace, namespace)}
		cluster.Status = api.ClusterStatus{}
	}
	return manager.Plan(ctx, clusters...)
}

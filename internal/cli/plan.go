package cli

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
For a cluster that exists, show also which hosts it would give up, and the data that they hold.

With --hosts no manager is needed: the hosts come from Host manifests or from anything that import
reads, and count as available. The exit status is 1 when a cluster does not fit.`,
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
			var site *planSite
			if len(hostFiles) > 0 {
				site, err = offlinePlanSite(env, hostFiles, options, wanted.Clusters)
			} else {
				site, err = onlinePlanSite(cmd.Context(), env)
			}
			if err != nil {
				return err
			}
			var status error
			for _, cluster := range wanted.Clusters {
				cluster.Namespace = cmp.Or(cluster.Namespace, site.namespace, metav1.NamespaceDefault)
				report := site.plan(cluster)
				if err := report.print(env.Out, output); err != nil {
					return err
				}
				if !report.Feasible && !report.Undecided {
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

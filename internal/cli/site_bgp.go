package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/gateway/prefixfilter"
)

func newBGP(env *environment) *cobra.Command {
	var format string
	filter := &cobra.Command{
		Use: "filter", Short: "Print the routers' filter that keeps each host to its own cluster's addresses", Args: cobra.NoArgs,
		Long: "Print the routers' filter that keeps each host to its own cluster's addresses.\n\n" +
			"It names the hosts and addresses of this moment, so load it again whenever those change.",
		Example: "  muster bgp filter >/etc/bird/muster.conf\n  muster bgp filter --format frr",
		PreRunE: func(*cobra.Command, []string) error {
			if format != "bird" && format != "frr" {
				return usagef("--format is %q; it is bird or frr", format)
			}
			return nil
		},
		RunE: env.withManager(func(ctx context.Context, manager *client.Client, _ []string) error {
			clusters, err := manager.Clusters(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
			if err != nil {
				return err
			}
			hosts, err := manager.Hosts().List(ctx, metav1.ListOptions{})
			if err != nil {
				return err
			}
			write := prefixfilter.BIRD
			if format == "frr" {
				write = prefixfilter.FRR
			}
			_, err = fmt.Fprint(env.Out, write(prefixfilter.Permits(clusters.Items, hosts.Items)))
			return err
		}),
	}
	filter.Flags().StringVar(&format, "format", "bird", "the router's language: bird or frr")
	return parent("bgp", "Work with the routers that hosts announce addresses to", filter)
}

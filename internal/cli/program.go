package cli

import (
	"log/slog"
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/agent/dns"
	"github.com/muster/muster/internal/gateway/balancer"
)

func newBalancerProgram(env *environment) *cobra.Command {
	var config string
	cmd := &cobra.Command{
		Use: "balancer --config FILE", Short: "Forward a node's connections to its cluster's API servers",
		Example: "  muster program balancer --config balancer.json", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if config == "" {
				return usagef("--config must name the balancer's file")
			}
			return balancer.Run(cmd.Context(), config, programLog(env))
		},
	}
	cmd.Flags().StringVar(&config, "config", "", "JSON file with the address and the backends; changes are followed")
	return cmd
}

func newDNSProgram(env *environment) *cobra.Command {
	var listen, kubeconfig string
	cmd := &cobra.Command{
		Use: "dns --listen ADDR --kubeconfig FILE", Short: "Resolve names for a node's pods",
		Example: "  muster program dns --listen 169.254.20.10 --kubeconfig dns.kubeconfig", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			address, err := netip.ParseAddr(listen)
			if err != nil || address.Zone() != "" {
				return usagef("--listen must be an IP address without a port, not %q", listen)
			}
			if kubeconfig == "" {
				return usagef("--kubeconfig must name a kubeconfig for the cluster")
			}
			return dns.Serve(cmd.Context(), netip.AddrPortFrom(address, dns.Port), kubeconfig, programLog(env))
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "", "IP address to answer on, at port 53")
	cmd.Flags().StringVar(&kubeconfig, "kubeconfig", "", "kubeconfig that may list and watch Services, EndpointSlices and Namespaces")
	return cmd
}

func programLog(env *environment) *slog.Logger { return slog.New(slog.NewTextHandler(env.ErrOut, nil)) }

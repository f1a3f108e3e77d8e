package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/gateway"
	"github.com/muster/muster/internal/gateway/announcer"
	"github.com/muster/muster/internal/gateway/balancer"
	"github.com/muster/muster/internal/gateway/jump"
	"github.com/muster/muster/internal/network/dns"
	"github.com/muster/muster/internal/network/netpolicy"
)

func newProgram(env *environment) *cobra.Command {
	cmd := parent("program", "Run one of the programs that an agent supervises",
		newFileProgram(env, "balancer", "Forward a node's connections to its cluster's API servers", "the address and the backends", balancer.Run),
		newFileProgram(env, "gateway", "Hold a cluster's floating address and forward its ports", "the cluster's hosts and ports", gateway.Run),
		newFileProgram(env, "announcer", "Announce a cluster's addresses and guard its node ports", "the cluster's hosts, addresses and routers", announcer.Run),
		newDNSProgram(env), newRelayProgram(), newPolicyProgram(env), newJumpProgram(env))
	cmd.Hidden = true
	cmd.Example = "  muster program balancer --config balancer.json"
	return cmd
}

// newFileProgram returns a program whose only setting is a file.
func newFileProgram(env *environment, name, short, content string, run func(ctx context.Context, path string, log *slog.Logger) error) *cobra.Command {
	var config string
	cmd := &cobra.Command{
		Use: name + " --config FILE", Short: short, Example: fmt.Sprintf("  muster program %s --config %[1]s.json", name), Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if config == "" {
				return usagef("--config must name the %s's file", name)
			}
			return run(cmd.Context(), config, env.serviceLog())
		},
	}
	cmd.Flags().StringVar(&config, "config", "", "JSON file with "+content+"; changes are followed")
	return cmd
}

func newDNSProgram(env *environment) *cobra.Command {
	var listen, kubeconfig, node string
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
			if node != "" {
				client, err := clusterClient(kubeconfig)
				if err != nil {
					return err
				}
				go netpolicy.Run(cmd.Context(), client, node, func(err error) {
					if err != nil {
						env.serviceLog().Warn("the latest NetworkPolicies are not enforced", "cause", err)
					}
				})
			}
			return dns.Serve(cmd.Context(), netip.AddrPortFrom(address, dns.Port), kubeconfig, env.serviceLog())
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "", "IP address to answer on, at port 53")
	cmd.Flags().StringVar(&kubeconfig, "kubeconfig", "", "kubeconfig that may list and watch Services, EndpointSlices and Namespaces")
	cmd.Flags().StringVar(&node, "policy-node", "", "also enforce NetworkPolicies for the pods of this node, which saves a process")
	return cmd
}

func newRelayProgram() *cobra.Command {
	var to string
	cmd := &cobra.Command{
		Use: "dns-relay --to ADDR", Short: "Pass a kube-dns pod's queries on to its node's resolver",
		Example: "  muster program dns-relay --to 169.254.20.10", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			address, err := netip.ParseAddr(to)
			if err != nil {
				return usagef("--to must be an IP address without a port, not %q", to)
			}
			return dns.Relay(cmd.Context(), ":53", netip.AddrPortFrom(address, dns.Port))
		},
	}
	cmd.Flags().StringVar(&to, "to", "", "IP address of the resolver, which answers at port 53")
	return cmd
}

func newPolicyProgram(env *environment) *cobra.Command {
	var node, kubeconfig, socket string
	cmd := &cobra.Command{
		Use: "netpolicy --node NAME --kubeconfig FILE --socket PATH", Short: "Enforce NetworkPolicies for a node's pods",
		Example: "  muster program netpolicy --node h1 --kubeconfig dns.kubeconfig --socket netpolicy.sock", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if node == "" || kubeconfig == "" || socket == "" {
				return usagef("--node, --kubeconfig and --socket must all be given")
			}
			client, err := clusterClient(kubeconfig)
			if err != nil {
				return err
			}
			return netpolicy.Serve(cmd.Context(), client, node, socket, env.serviceLog())
		},
	}
	cmd.Flags().StringVar(&node, "node", "", "name of the Node whose pods are protected")
	cmd.Flags().StringVar(&kubeconfig, "kubeconfig", "", "kubeconfig that may list and watch NetworkPolicies, Pods and Namespaces")
	cmd.Flags().StringVar(&socket, "socket", "", "Unix socket that says whether the latest policies are enforced")
	return cmd
}

func clusterClient(kubeconfig string) (*kubernetes.Clientset, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("reading --kubeconfig: %w", err)
	}
	return kubernetes.NewForConfig(config)
}

func newJumpProgram(env *environment) *cobra.Command {
	var listen, config, agentDir string
	cmd := &cobra.Command{
		Use: "jump --listen ADDR --config FILE --agent-dir DIR", Short: "Serve a cluster's SSH jump host",
		Example: "  muster program jump --listen :7448 --config jump.json --agent-dir /var/lib/muster/agent", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if listen == "" || config == "" || agentDir == "" {
				return usagef("--listen, --config and --agent-dir are all needed")
			}
			listener, err := net.Listen("tcp", listen)
			if err != nil {
				return err
			}
			log := env.serviceLog()
			return jump.Serve(cmd.Context(), listener, config, agent.JumpManager{DataDir: agentDir, Log: log}, log)
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "", "address to serve on")
	cmd.Flags().StringVar(&config, "config", "", "JSON file with the keys and the hosts; changes are followed")
	cmd.Flags().StringVar(&agentDir, "agent-dir", "", "the agent's data directory, whose identity reaches the managers")
	return cmd
}

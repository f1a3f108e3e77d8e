package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/cli/progress"
)

func newHostRejoin(env *environment) *cobra.Command {
	change := change{timeout: rolloutTimeout}
	var request api.RejoinRequest
	cmd := &cobra.Command{
		Use: "rejoin NAME", Short: "Take a host into its cluster again, at a new address or with fresh etcd data", Args: cobra.ExactArgs(1),
		Long: `Take a host into its cluster again, in place. It keeps its claim, its pod addresses and its local volumes.

A host whose address has changed gets new certificates, and its programs restart at the new address. An etcd member keeps its data.

A control-plane host that still has its address leaves etcd, and joins anew with data from the other members. That is refused unless
a majority is healthy without it. Its old data stays on its disk until it is wiped.

A tenant may rejoin the hosts that it holds, within their subnets.`,
		Example: "  muster host rejoin h7 --wait\n  muster host rejoin h7 --address 10.0.3.17",
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, name := cmd.Context(), args[0]
			manager, err := env.client()
			if err != nil {
				return err
			}
			cluster, claim, err := holderOf(ctx, manager, name)
			if err != nil {
				return err
			}
			result, err := manager.RejoinHost(ctx, name, request)
			if err != nil {
				return err
			}
			done := "has its address, so nothing changes"
			if result.FreshEtcdData {
				done = "rejoins with fresh etcd data"
			} else if len(result.Addresses) > 0 {
				done = "rejoins at " + progress.Clean(strings.Join(result.Addresses, ", "))
			}
			if _, err := fmt.Fprintf(env.Out, "host/%s %s\n", name, done); err != nil || cluster == nil {
				return err
			}
			if len(result.Addresses) > 0 && claim.Group == api.ControlPlaneGroup && cluster.Status.EndpointMode != api.EndpointFloating {
				if _, err := fmt.Fprintln(env.ErrOut, "Warning: "+whoKnowsTheAddress(cluster)); err != nil {
					return err
				}
			}
			if !change.wait {
				return nil
			}
			return progress.Wait(ctx, manager, []progress.Target{progress.TargetOf(cluster, false)}, change.timeout, env.ErrOut)
		},
	}
	cmd.Flags().StringVar(&request.Address, "address", "", "the one of the host's addresses that it is to be known by")
	change.addFlags(cmd)
	return cmd
}

func whoKnowsTheAddress(cluster *api.Cluster) string {
	if cluster.Status.EndpointMode == api.EndpointExternal {
		return "the cluster's load balancer needs the new address; the Cluster's status.apiServers has it"
	}
	return fmt.Sprintf("a kubeconfig that names the old address no longer works; get another with `muster kubeconfig %s -n %s`", cluster.Name, cluster.Namespace)
}

package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/client"
)

func newHostClear(env *environment) *cobra.Command {
	var from string
	cmd := forEachHost(env, "clear", "cleared", "Let hosts that have served one tenant go to any other", (*client.Client).ClearHost)
	cmd.Long = `Give your word that hosts may go to any tenant. Nothing is erased.

A wipe removes what Muster put on a host, but not what its tenant wrote elsewhere. So a host that has served one tenant goes to no other,
and counts towards that one's maxHosts, until it is cleared. Unless the tenants trust each other, use "muster host install --erase" instead.`
	cmd.Example = "  muster host clear h7 h8\n  # every idle host that last served this namespace\n  muster host clear --from shop"
	cmd.Flags().StringVar(&from, "from", "", "clear the idle hosts that last served this namespace")
	clearNamed := cmd.RunE
	cmd.Args = cobra.ArbitraryArgs
	cmd.RunE = func(cmd *cobra.Command, names []string) (err error) {
		if (from == "") == (len(names) == 0) {
			return usagef("name the hosts, or give --from with the namespace that they last served")
		}
		if from != "" {
			if names, err = idleHostsOf(cmd.Context(), env, from); err != nil {
				return err
			}
		}
		return clearNamed(cmd, names)
	}
	return cmd
}

func idleHostsOf(ctx context.Context, env *environment, namespace string) (names []string, err error) {
	manager, err := env.client()
	if err != nil {
		return nil, err
	}
	hosts, err := manager.Hosts().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, host := range hosts.Items {
		if served := host.Status.LastServed; served != nil && served.Namespace == namespace && host.Status.Claim == nil {
			names = append(names, host.Name)
		}
	}
	if len(names) == 0 {
		fmt.Fprintf(env.ErrOut, "No idle host last served %q; `muster get hosts -o wide` shows whom each did.\n", namespace)
	}
	return names, nil
}

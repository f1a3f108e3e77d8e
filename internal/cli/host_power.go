package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

func newHostPower(env *environment) *cobra.Command {
	return parent("power", "Read or switch hosts' power through their BMCs",
		newPowerAction(env, api.PowerActionOn, "Switch hosts on"),
		newPowerAction(env, api.PowerActionOff, "Cut hosts' power, without a drain or a shutdown"),
		newPowerAction(env, api.PowerActionCycle, "Cut hosts' power and switch them on again"),
		newPowerAction(env, api.PowerActionStatus, "Ask hosts' BMCs whether they are on"),
	)
}

func newPowerAction(env *environment, action api.PowerAction, short string) *cobra.Command {
	request := api.PowerRequest{Action: action}
	cmd := &cobra.Command{
		Use: string(action) + " HOST...", Short: short, Args: cobra.MinimumNArgs(1),
		Example: fmt.Sprintf("  muster host power %s h7 h8", action),
		RunE: env.withManager(func(ctx context.Context, manager *client.Client, hosts []string) error {
			for i, host := range hosts {
				hosts[i] = strings.ToLower(host)
			}
			slices.Sort(hosts)
			if err := checkOutage(ctx, manager, action.Outage(), request.Force, hosts); err != nil {
				return err
			}
			var (
				calls    sync.WaitGroup
				printing sync.Mutex
				status   error
			)
			for _, host := range slices.Compact(hosts) {
				calls.Go(func() {
					result, err := manager.OrderPower(ctx, host, request)
					printing.Lock()
					defer printing.Unlock()
					if err != nil {
						fmt.Fprintf(env.ErrOut, "error: %s: %v\n", host, err)
						status = exitStatus(exitFailed)
						return
					}
					fmt.Fprintf(env.Out, "%s: %s\n", host, result.Power)
				})
			}
			calls.Wait()
			return status
		}),
	}
	if action.Outage() != "" {
		cmd.Flags().BoolVar(&request.Force, "force", false, forceUsage)
	}
	return cmd
}

const forceUsage = "go ahead even if a cluster loses its quorum"

// checkOutage judges all of a command's hosts together. Judged one by one, the first would go down before a later one is refused.
func checkOutage(ctx context.Context, manager *client.Client, outage api.Outage, force bool, hosts []string) error {
	if outage == "" || force || len(hosts) < 2 {
		return nil
	}
	return manager.CheckOutage(ctx, outage, hosts...)
}

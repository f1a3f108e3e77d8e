package cli

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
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
	return &cobra.Command{
		Use: string(action) + " HOST...", Short: short, Args: cobra.MinimumNArgs(1),
		Example: fmt.Sprintf("  muster host power %s h7 h8", action),
		RunE: func(cmd *cobra.Command, hosts []string) error {
			manager, err := env.client()
			if err != nil {
				return err
			}
			for i, host := range hosts {
				hosts[i] = strings.ToLower(host)
			}
			slices.Sort(hosts)
			var (
				calls    sync.WaitGroup
				printing sync.Mutex
				status   error
			)
			for _, host := range slices.Compact(hosts) {
				calls.Go(func() {
					result, err := manager.Power(cmd.Context(), host, action)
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
		},
	}
}

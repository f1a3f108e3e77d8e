package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/cli/progress"
)

func newHost(env *environment) *cobra.Command {
	release := forEachHost(env, "uncordon", "uncordoned", "Let clusters take hosts again, and end their drain", uncordon)
	release.Aliases = []string{"undrain"}
	return parent("host", "Look after machines",
		newHostEnroll(env),
		newHostAccept(env),
		newHostInstall(env),
		newHostErase(env),
		newHostCheck(env),
		newHostLogs(env),
		newHostPower(env),
		newHostForget(env),
		newHostClear(env),
		newHostRevoke(env),
		forEachHost(env, "cordon", "cordoned", "Keep hosts out of new placements; a cluster that holds one keeps it", cordon),
		release,
		newHostDrain(env),
		newHostReplace(env),
		newHostRejoin(env),
		newHostEraseVolumes(env),
	)
}

// hostAction takes its arguments in the order of a method of the client.
type hostAction func(manager *client.Client, ctx context.Context, name string) error

// forEachHost returns a command that acts on every host that it is given.
func forEachHost(env *environment, verb, done, short string, act hostAction) *cobra.Command {
	return &cobra.Command{
		Use: verb + " NAME...", Short: short, Example: "  muster host " + verb + " h7", Args: cobra.MinimumNArgs(1),
		RunE: env.withManager(func(ctx context.Context, manager *client.Client, names []string) error {
			return env.forEach("host", done, names, func(name string) error { return act(manager, ctx, name) })
		}),
	}
}

func newHostForget(env *environment) *cobra.Command {
	cmd := forEachHost(env, "forget", "forgotten", "Write off hosts that will not return", (*client.Client).ForgetHost)
	cmd.Long = `Write off hosts that will not return: delete each Host, and free the addresses that it may still be using.

Nothing is wiped. Make sure that the machine is off for good, or it may clash with whoever gets those addresses next.`
	return cmd
}

func newHostEraseVolumes(env *environment) *cobra.Command {
	cmd := forEachHost(env, "erase-volumes", "goes on, and the data that held it up is erased", "Give up the data on hosts that a change is waiting for", (*client.Client).EraseHostVolumes)
	cmd.Long = `Give up the data on hosts that stay in their cluster only because they hold it. Each is then drained and wiped,
and that cannot be undone. "muster describe host" shows what a host holds. A host that nothing is waiting for is refused.

A host that is to stay, and whose reinstall waits with the reason HoldsData, gives up only what is on its root file system.`
	return cmd
}

func newHostCheck(env *environment) *cobra.Command {
	return &cobra.Command{
		Use: "check NAME", Short: "Have a host's agent look for what would break a node", Example: "  muster host check h7", Args: cobra.ExactArgs(1),
		RunE: env.withManager(func(ctx context.Context, manager *client.Client, args []string) error {
			checks, err := manager.CheckHost(ctx, args[0])
			if err != nil {
				return err
			}
			err = printRows(env.Out, "", []string{"CHECK", "RESULT", "DETAIL"}, checks, func(check api.HostCheck) []string {
				if check.Fix != "" {
					check.Found += "; fix: " + check.Fix
				}
				return []string{check.Name, string(check.Severity), check.Found}
			})
			if err == nil && slices.ContainsFunc(checks, func(check api.HostCheck) bool { return check.Severity.Blocks() }) {
				return fmt.Errorf("host %q gets no new cluster until the failed checks pass", args[0])
			}
			return err
		}),
	}
}

func newHostLogs(env *environment) *cobra.Command {
	var lines int
	cmd := &cobra.Command{
		Use: "logs NAME PROGRAM", Short: "Print the end of the log of a program that a host's agent supervises", Args: cobra.ExactArgs(2),
		Example: "  muster host logs h7 kubelet\n  muster host logs h1 etcd --tail 20",
		RunE: func(cmd *cobra.Command, args []string) error {
			if lines < 1 {
				return usagef("--tail must be at least 1")
			}
			manager, err := env.client()
			if err != nil {
				return err
			}
			log, err := manager.HostLogs(cmd.Context(), args[0], args[1], lines)
			if err != nil {
				return err
			}
			_, err = fmt.Fprint(env.Out, progress.CleanLines(log))
			return err
		},
	}
	cmd.Flags().IntVar(&lines, "tail", 100, "how many lines to print")
	return cmd
}

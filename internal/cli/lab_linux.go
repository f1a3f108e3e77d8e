package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/lab"
)

func newLab(env *environment) *cobra.Command {
	dir := new(string)
	cmd := parent("lab", "Run a manager and hosts on this machine, to try Muster and to break it",
		newLabUp(env, dir), newLabStatus(env, dir), newLabExec(dir), newLabDown(env, dir), newLabInternal(env),
		newLabAction(dir, lab.Kill, "Cut a machine's power"),
		newLabAction(dir, lab.Start, "Switch a machine on"),
		newLabAction(dir, lab.Pause, "Freeze every process of a machine"),
		newLabAction(dir, lab.Resume, "Let a paused machine run again"),
		newLabAction(dir, lab.Cut, "Drop all of a machine's traffic"),
		newLabAction(dir, lab.Heal, "Let a cut machine's traffic through again"),
	)
	cmd.PersistentFlags().StringVar(dir, "dir", cmp.Or(os.Getenv("MUSTER_LAB"), "/var/tmp/muster-lab"), "the lab's directory; also $MUSTER_LAB")
	return cmd
}

func newLabAction(dir *string, action lab.Action, short string) *cobra.Command {
	return &cobra.Command{
		Use: string(action) + " NAME...", Short: short, Args: cobra.MinimumNArgs(1),
		Example: fmt.Sprintf("  sudo muster lab %[1]s h2\n  sudo muster lab %[1]s m1 --dir /var/tmp/second", action),
		RunE: func(cmd *cobra.Command, names []string) error {
			opened, err := lab.Open(*dir)
			if err != nil {
				return err
			}
			return opened.Do(cmd.Context(), action, names...)
		},
	}
}

func newLabExec(dir *string) *cobra.Command {
	return &cobra.Command{
		Use: "exec NAME -- COMMAND [ARG...]", Short: "Run a command on a machine", Args: cobra.MinimumNArgs(2),
		Example: "  sudo muster lab exec h1 -- ip address\n  sudo muster lab exec h1 -- bash",
		RunE: func(_ *cobra.Command, args []string) error {
			opened, err := lab.Open(*dir)
			if err != nil {
				return err
			}
			return opened.Exec(args[0], args[1:])
		},
	}
}

func newLabStatus(env *environment, dir *string) *cobra.Command {
	return &cobra.Command{
		Use: "status", Short: "List the lab's machines", Example: "  sudo muster lab status", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			opened, err := lab.Open(*dir)
			if err != nil {
				return err
			}
			machines, err := opened.Machines()
			if err != nil {
				return err
			}
			table := tabwriter.NewWriter(env.Out, 0, 0, 3, ' ', 0)
			fmt.Fprintln(table, "NAME\tSTATE\tIPV4\tIPV6")
			for _, machine := range machines {
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", machine.Name, machine.State, machine.Port.IPv4.Addr(), machine.Port.IPv6.Addr())
			}
			return table.Flush()
		},
	}
}

func newLabDown(env *environment, dir *string) *cobra.Command {
	return &cobra.Command{
		Use: "down", Short: "Remove the lab and all that it made", Example: "  sudo muster lab down", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			opened, err := lab.Open(*dir)
			if errors.Is(err, lab.ErrNoLab) {
				fmt.Fprintf(env.ErrOut, "Nothing to do: %v.\n", err)
				return nil
			} else if err != nil {
				return err
			}
			return opened.Down(cmd.Context())
		},
	}
}

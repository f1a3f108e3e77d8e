package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/lab"
	"github.com/muster/muster/internal/lab/guest"
)

// systemctlInactive is what systemctl is-active exits with for a unit that does not run.
const systemctlInactive = 3

func newLabInternal(env *environment) *cobra.Command {
	part := func(name, short string, run func(*cobra.Command, []string) error) *cobra.Command {
		return &cobra.Command{Use: name, Short: short, Example: "  muster lab internal " + name, DisableFlagParsing: true, RunE: run}
	}
	cmd := parent("internal", "The parts that a lab is made of",
		part("daemon", "Hold the network and serve the BMCs", func(cmd *cobra.Command, _ []string) error { return lab.Daemon(cmd.Context(), newSimulator()) }),
		part("boot", "Boot a machine", func(*cobra.Command, []string) error { return guest.Boot() }),
		part("become", "Turn into a virtual machine's QEMU", func(*cobra.Command, []string) error { return lab.Become() }),
		part("bare", "Be a bare host that is on", func(*cobra.Command, []string) error { return lab.RunBare() }),
		part("init", "Be a machine's process 1", func(*cobra.Command, []string) error { return guest.Init() }),
		part("systemctl", "Stand in for systemctl on a machine", func(_ *cobra.Command, args []string) error {
			err := guest.Systemctl(args, env.Out)
			if errors.Is(err, guest.ErrInactive) {
				return exitStatus(systemctlInactive)
			}
			return err
		}),
	)
	cmd.Hidden = true
	return cmd
}

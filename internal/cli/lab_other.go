//go:build !linux

package cli

import (
	"errors"

	"github.com/spf13/cobra"
)

func newLab(*environment) *cobra.Command {
	return &cobra.Command{
		Use: "lab", Short: "Run a manager and hosts on this machine (Linux only)", Example: "  muster lab up", DisableFlagParsing: true,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("a lab needs Linux. Run it in a virtual machine")
		},
	}
}

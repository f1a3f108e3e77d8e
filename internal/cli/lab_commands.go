package cli

import "github.com/spf13/cobra"

func labCommands(*environment) []*cobra.Command { return nil }

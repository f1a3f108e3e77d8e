package cli

import "github.com/spf13/cobra"

func appCommands(*environment) []*cobra.Command { return nil }

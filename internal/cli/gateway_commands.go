package cli

import "github.com/spf13/cobra"

func gatewayCommands(*environment) []*cobra.Command { return nil }

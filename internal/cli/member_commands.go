package cli

import "github.com/spf13/cobra"

func memberCommands(*environment) []*cobra.Command { return nil }

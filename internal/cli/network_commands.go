package cli

import "github.com/spf13/cobra"

func networkCommands(*environment) []*cobra.Command { return nil }

package cli

import "github.com/spf13/cobra"

func inventoryCommands(*environment) []*cobra.Command { return nil }

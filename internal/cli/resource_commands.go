package cli

import "github.com/spf13/cobra"

func resourceCommands(*environment) []*cobra.Command { return nil }

package cli

import "github.com/spf13/cobra"

func jumpPrograms(*environment) []*cobra.Command { return nil }

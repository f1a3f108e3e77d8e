package cli

import "github.com/spf13/cobra"

func inventoryCommands(env *environment) []*cobra.Command {
	return []*cobra.Command{newImport(env), newPlan(env)}
}

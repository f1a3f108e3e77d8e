package cli

import "github.com/spf13/cobra"

func networkCommands(env *environment) []*cobra.Command { return []*cobra.Command{newProgram(env)} }

func newProgram(env *environment) *cobra.Command {
	cmd := parent("program", "Run one of the programs that an agent supervises", newBalancerProgram(env), newGatewayProgram(env), newDNSProgram(env))
	cmd.AddCommand(jumpPrograms(env)...)
	cmd.Hidden = true
	cmd.Example = "  muster program balancer --config balancer.json"
	return cmd
}

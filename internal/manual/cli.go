package manual

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Commands returns cmd and all below it that help lists, each before its children.
func Commands(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, child := range cmd.Commands() {
		if child.IsAvailableCommand() {
			all = append(all, Commands(child)...)
		}
	}
	return all
}

// CLI returns the reference of the command line.
func CLI(root *cobra.Command) string {
	var out strings.Builder
	out.WriteString(generated + "# Command reference\n\nThis is what `muster COMMAND --help` prints. [CLI behaviour](cli-behavior.md) has what all commands share.\n")
	for _, group := range root.Groups() {
		fmt.Fprintf(&out, "\n| %s | |\n|---|---|\n", strings.TrimSuffix(group.Title, ":"))
		for _, cmd := range root.Commands() {
			if cmd.GroupID == group.ID && cmd.IsAvailableCommand() {
				fmt.Fprintf(&out, "| [%s](#%s) | %s |\n", cmd.Name(), Anchor(cmd.CommandPath()), cell(cmd.Short))
			}
		}
	}
	out.WriteString("\nEvery command takes these flags:\n")
	writeFlags(&out, root.PersistentFlags())
	for _, cmd := range Commands(root)[1:] {
		level, about := "###", cmd.Long
		if cmd.Parent() == root {
			level = "##"
		}
		if about == "" {
			about = cmd.Short + "."
		}
		fmt.Fprintf(&out, "\n%s %s\n\n%s\n", level, cmd.CommandPath(), escaped(strings.TrimSpace(about)))
		if !OnlyHoldsOthers(cmd) {
			fmt.Fprintf(&out, "\n```\n%s %s\n```\n", cmd.Parent().CommandPath(), cmd.Use)
		}
		writeFlags(&out, cmd.LocalFlags())
		if !OnlyHoldsOthers(cmd) {
			fmt.Fprintf(&out, "\n```sh%s\n```\n", strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n"))
		}
	}
	return out.String()
}

// OnlyHoldsOthers reports whether a command has no job of its own.
func OnlyHoldsOthers(cmd *cobra.Command) bool { return cmd.HasSubCommands() && cmd.Args == nil }

func writeFlags(out *strings.Builder, flags *pflag.FlagSet) {
	header := "\n| Flag | Default | Meaning |\n|---|---|---|\n"
	hostname, _ := os.Hostname()
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden || flag.Deprecated != "" || flag.Name == "help" {
			return
		}
		value, usage := pflag.UnquoteUsage(flag)
		name, standard := strings.TrimSpace("--"+flag.Name+" "+value), "`"+flag.DefValue+"`"
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", " + name
		}
		if slices.Contains([]string{"", "0", "0s", "false", "[]"}, flag.DefValue) {
			standard = ""
		} else if flag.Name == "name" && flag.DefValue == hostname {
			standard = "the machine's name"
		}
		fmt.Fprintf(out, "%s| %s | %s | %s |\n", header, cell("`"+name+"`"), cell(standard), cell(usage))
		header = ""
	})
}

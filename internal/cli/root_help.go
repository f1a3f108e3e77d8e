package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// topics head the list of commands. A command that none names is listed under the last.
var topics = []struct {
	title    string
	commands []string
}{
	{"Resources", []string{"apply", "diff", "get", "describe", "edit", "label", "create", "delete", "wait", "plan", "import"}},
	{"Clusters and apps", []string{"kubeconfig", "scale", "restart", "upgrade", "reboot", "pause", "resume", "rollout", "rotate", "export"}},
	{"The site", []string{"login", "logout", "console", "capacity", "host", "release", "image", "bgp", "token", "offboard", "member", "backup", "restore", "check", "support-bundle"}},
	{"Services", []string{"server", "agent", "gateway", "lab"}},
	{"Other", nil},
}

// finishHelp sorts the commands into topics, and gives those that only hold others their examples.
func finishHelp(root *cobra.Command) {
	other := topics[len(topics)-1].title + ":"
	root.SetHelpCommandGroupID(other)
	for _, cmd := range root.Commands() {
		cmd.GroupID = other
		borrowExamples(cmd)
	}
	for _, topic := range topics {
		root.AddGroup(&cobra.Group{ID: topic.title + ":", Title: topic.title + ":"})
		for _, cmd := range root.Commands() {
			if slices.Contains(topic.commands, cmd.Name()) {
				cmd.GroupID = topic.title + ":"
			}
		}
	}
	root.Example = `  sudo muster lab up
  muster apply -f examples/cluster.yaml --wait
  muster get hosts -o wide
  muster console`
}

func borrowExamples(cmd *cobra.Command) {
	var lines []string
	for _, child := range cmd.Commands() {
		borrowExamples(child)
		for line := range strings.SplitSeq(child.Example, "\n") {
			if child.IsAvailableCommand() && strings.Contains(line, child.CommandPath()) && !strings.HasSuffix(line, `\`) {
				lines = append(lines, line)
				break
			}
		}
	}
	if cmd.Example == "" {
		cmd.Example = strings.Join(lines, "\n")
	}
}

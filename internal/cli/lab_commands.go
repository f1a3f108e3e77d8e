package cli

import "github.com/spf13/cobra"

func labCommands(env *environment) []*cobra.Command {
	return []*cobra.Command{
		newLab(env),
		parent("release", "Manage the Kubernetes versions that clusters can run", newReleaseAdd(env), newReleaseDownload(env)),
	}
}

package cli

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/release"
)

func newReleaseAdd(env *environment) *cobra.Command {
	var from string
	cmd := &cobra.Command{
		Use: "add [VERSION]", Short: "Add a Kubernetes version", Args: cobra.MaximumNArgs(1),
		Example: "  muster release add --from ./kubernetes",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var version string
			if len(args) > 0 {
				if version, err = release.ParseVersion(args[0]); err != nil {
					return usageError{err}
				}
			}
			manager, err := env.client()
			if err != nil {
				return err
			}
			if from, err = filepath.Abs(from); err != nil {
				return err
			}
			files, err := release.Scan(from)
			if err != nil {
				return err
			}
			if version, err = release.Version(cmd.Context(), files, version); err != nil {
				return err
			}
			created, err := release.Add(cmd.Context(), manager, version, files, env.ErrOut)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(env.Out, "release.muster.dev/%s %s\n", version, map[bool]string{true: "created", false: "unchanged"}[created])
			return err
		},
	}
	cmd.Flags().StringVar(&from, "from", "", "take the programs from this directory")
	return cmd
}

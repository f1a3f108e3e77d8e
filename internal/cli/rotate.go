package cli

import (
	"slices"

	"github.com/spf13/cobra"
)

func newRotate(env *environment) *cobra.Command {
	return parent("rotate", "Replace keys", slices.Concat([]*cobra.Command{newRotateCA(env)}, siteRotations(env), keyRotations(env))...)
}

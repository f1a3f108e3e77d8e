package cli

import "github.com/spf13/cobra"

func keyRotations(*environment) []*cobra.Command { return nil }

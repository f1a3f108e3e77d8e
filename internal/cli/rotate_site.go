package cli

import "github.com/spf13/cobra"

func siteRotations(*environment) []*cobra.Command { return nil }

package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// flagsFromVariables sets each flag that was not given from its variable: MUSTER_DATA_DIR for --data-dir.
func flagsFromVariables(cmd *cobra.Command, _ []string) (err error) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		name := "MUSTER_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && !flag.Changed && flag.Name != "help" {
			if bad := flag.Value.Set(value); bad != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", name, bad))
			}
		}
	})
	return err
}

func (e *environment) serviceLog() *slog.Logger {
	return slog.New(slog.NewTextHandler(e.ErrOut, nil))
}

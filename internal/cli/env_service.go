package cli

import (
	"errors"
	"fmt"
	"io"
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

// logOptions say how a service logs. The zero value is text, from the level info up.
type logOptions struct {
	json  bool
	level slog.Level
}

func (o *logOptions) addFlags(flags *pflag.FlagSet) {
	flags.Func("log-format", "`text` (the default) or json", func(format string) error {
		if o.json = format == "json"; !o.json && format != "text" {
			return errors.New("choose text or json")
		}
		return nil
	})
	flags.TextVar(&o.level, "log-level", slog.LevelInfo, "the lowest `level` that is logged: debug, info, warn or error")
}

func (o *logOptions) logger(out io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: o.level}
	if o.json {
		return slog.New(slog.NewJSONHandler(out, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}

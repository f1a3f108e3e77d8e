package cli

import (
	"errors"
	"io"
	"log/slog"

	"github.com/spf13/pflag"
)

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

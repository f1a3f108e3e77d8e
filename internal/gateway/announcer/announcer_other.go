//go:build !linux

package announcer

import (
	"context"
	"errors"
	"log/slog"
)

// Run fails: forwarding needs nftables.
func Run(context.Context, string, *slog.Logger) error {
	return errors.New("an announcer runs only on Linux")
}

//go:build !linux

package gateway

import (
	"context"
	"errors"
	"log/slog"
)

// Run fails: forwarding needs nftables.
func Run(context.Context, string, *slog.Logger) error {
	return errors.New("a gateway runs only on Linux")
}

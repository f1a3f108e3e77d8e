package nft

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/muster/muster/internal/command"
)

// Ensure writes the table unless it is intact. A table without chains is removed.
// A chain must come after those that it jumps to.
func (t Table) Ensure() error {
	if t.intact() {
		return nil
	}
	options := command.Options{Input: strings.NewReader(t.script()), Timeout: time.Minute}
	if _, err := options.Output(context.Background(), "nft", "-f", "-"); err != nil {
		return fmt.Errorf("writing the nftables table %s: %w", t.Name, err)
	}
	return nil
}

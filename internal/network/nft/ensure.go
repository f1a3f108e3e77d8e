package nft

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// Ensure writes the table unless it is intact. A table without chains is removed.
// A chain must come after those that it jumps to.
func (t Table) Ensure() error {
	if t.intact() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "nft", "-f", "-")
	cmd.Stdin = strings.NewReader(t.script())
	if complaint, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("writing the nftables table %s: %w: %.400s", t.Name, err, strings.Join(strings.Fields(string(complaint)), " "))
	}
	return nil
}

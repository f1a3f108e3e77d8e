package node

import (
	"context"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// Wipe stops and removes all that a claim has put on the host, whose Runner must have stopped. It succeeds only once nothing is left.
// Unless plan.EraseVolumes is set, a host with local volumes is only stopped.
func Wipe(ctx context.Context, os hostos.OS, plan *protocol.Node) error {
	os.BeginWipe(plan)
	if plan.Standby && !os.Exists(os.Dir()) {
		return nil
	}
	var paths []string
	for _, p := range slices.Backward(programs) {
		if p.takesLeave {
			// One that does not stop is killed next.
			_ = os.Stop(ctx, p.name)
		}
		if err := os.Kill(ctx, p.name); err != nil {
			return err
		}
		paths = append(paths, p.wipe...)
	}
	if err := os.KillPods(ctx); err != nil {
		return err
	}
	if err := os.RemoveUnits(ctx); err != nil {
		return err
	}
	for _, p := range programs {
		if p.undo == nil {
			continue
		}
		if err := p.undo(os, kubeconf.Host{Dir: os.Dir()}); err != nil {
			return err
		}
	}
	if err := os.RemoveNetwork(); err != nil {
		return err
	}
	// No pod is left, so no volume can appear after this.
	if count, err := os.CountVolumes(); err != nil {
		return err
	} else if count > 0 && !plan.EraseVolumes {
		return fmt.Errorf("it holds data in /var/lib/muster/volumes that no order has given up (directories: %d). "+
			"Copy what is wanted, and run `muster host erase-volumes %s`", count, plan.Self.Name)
	}
	for _, path := range paths {
		if err := os.Erase(path); err != nil {
			return err
		}
	}
	return os.Wipe(ctx, plan)
}

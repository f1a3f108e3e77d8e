package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/kv"
)

// withWayBack adds the next steps to an error that says that the store is damaged. The store must be closed.
func (o *storeOptions) withWayBack(ctx context.Context, dir *manager.DataDir, err error) error {
	if !errors.Is(err, kv.ErrDamaged) {
		return err
	}
	if o.url != "" {
		return fmt.Errorf("%w.\n"+
			"  If another manager is still running, it mends records from its memory within a quarter of an hour; then start this one again.\n"+
			"  Otherwise: run `%s` with a new prefix in --store, and give every manager that prefix", err, dir.RestoreCommand())
	}
	move := fmt.Sprintf("`mv %[1]s %[1]s.damaged`", dir.Etcd())
	alone := fmt.Sprintf("run %s and `%s`", move, dir.RestoreCommand())
	if _, unreadable := backUpDisk(ctx, dir); unreadable == nil {
		alone = fmt.Sprintf("its records are still whole, so run `muster backup rescued.backup %[1]s`, %[2]s and `muster restore rescued.backup %[1]s`", dir.Flags(), move)
	}
	return fmt.Errorf("%w.\n"+
		"  If other managers have a majority: run %s, and start this one with --join and a token from `muster member token`.\n"+
		"  Otherwise: %s", err, move, alone)
}

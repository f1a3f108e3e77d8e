package node

import (
	"context"
	"strconv"

	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

const (
	halting = "stopping for a reinstall"
	// haltPending is on a file system that a boot empties, and haltNote in the node's directory, which a reinstall keeps.
	haltPending = kubeconf.RunDir + "/halted"
	haltNote    = "halt"
)

// haltHost is a halted host's only duty. The agent stays up, so that the host can go back to work if its reinstall never begins.
func haltHost(ctx context.Context, t *task) error {
	t.announce()
	if t.os.Check("etcd").Running {
		if err := t.os.EtcdMayStop(ctx, t.config); err != nil {
			return err
		}
	}
	// In this order, a crash in between cannot pass for a boot.
	for _, path := range []string{haltPending, t.config.Conf(haltNote)} {
		if err := t.os.Write(path, []byte(strconv.Itoa(t.config.Node.Halt))); err != nil {
			return err
		}
	}
	if err := stopOthers(ctx, t); err != nil {
		return err
	}
	return t.os.Quiesce(ctx)
}

// afterBoot returns a plan without its Halt if the host has booted since it obeyed that. The new system then needs no manager to go to work.
func (r *Runner) afterBoot(plan *protocol.Node) *protocol.Node {
	if plan.Halt == 0 || r.os.Exists(haltPending) || string(r.os.Read(kubeconf.Host{Dir: r.os.Dir()}.Conf(haltNote))) != strconv.Itoa(plan.Halt) {
		return plan
	}
	resumed := *plan
	resumed.Halt = 0
	return &resumed
}

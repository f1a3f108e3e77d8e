package node

import (
	"context"
	"fmt"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// checkSteps says why a plan's programs cannot replace those that the host has.
func checkSteps(ctx context.Context, os hostos.OS, plan *protocol.Node) error {
	if err := checkEtcdStep(ctx, os, plan); err != nil || !isNode(plan) {
		return err
	}
	_, err := os.StepOf(ctx, plan, "containerd")
	return err
}

// checkEtcdStep keeps an etcd from data that it cannot take. A manager refuses that earlier, if both Releases have their versions.
func checkEtcdStep(ctx context.Context, os hostos.OS, plan *protocol.Node) error {
	if !runsEtcd(plan) || !os.Exists(kubeconf.Host{Dir: os.Dir()}.EtcdData(plan.ControlPlane.Etcd.Data)) {
		return nil
	}
	step, err := os.StepOf(ctx, plan, "etcd")
	if err != nil || step == nil {
		return err
	}
	if why := api.EtcdObjection(step.From, step.To); why != "" {
		return fmt.Errorf("the host keeps its present programs, since %s", why)
	}
	return nil
}

// clearRuntime ends every pod and shim before a containerd that cannot take them over. A drain leaves those of DaemonSets, and an
// only node is not drained at all. Until the new files have their names this is done again, so it may be cut off anywhere.
func clearRuntime(ctx context.Context, t *task) error {
	if !isNode(t.config.Node) {
		return nil
	}
	step, err := t.os.StepOf(ctx, t.config.Node, "containerd")
	if err != nil || step == nil || step.From == "" || api.ContainerdStepsInPlace(step.From, step.To) {
		return err
	}
	t.announce()
	t.log.Info("restarting all pods, since containerd supports no such step in place", "from", step.From, "to", step.To)
	if err := t.halt(ctx, "kubelet"); err != nil {
		return err
	}
	if t.os.Check("containerd").Running {
		if err := t.os.RemovePods(ctx); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			t.log.Warn("cannot end the pods in order, so they are killed", "error", err)
		}
	}
	if err := t.halt(ctx, "containerd"); err != nil {
		return err
	}
	if err := t.os.KillPods(ctx); err != nil || api.CompareVersions(step.To, step.From) > 0 {
		return err
	}
	// containerd migrates its records only forwards.
	if err := t.os.Erase(kubeconf.ContainerdState); err != nil {
		return err
	}
	return t.os.Erase(t.config.ContainerdRoot())
}

// shareRuntime never fails: a node works without it, as on a host whose /etc cannot be written.
func shareRuntime(_ context.Context, t *task) error {
	if !t.config.Defaults.Settings {
		return nil
	}
	err := t.os.ShareRuntime(t.config.Host)
	if err != nil && !t.seen {
		t.log.Warn("cannot put containerd where add-ons look for it", "error", err)
	}
	t.seen = err != nil
	return nil
}

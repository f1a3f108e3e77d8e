package simulated

import (
	"context"
	"errors"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/agent/supervisor"
	"github.com/muster/muster/internal/kubeconf"
)

// answers are what a host's probes say.
type answers uint8

const (
	etcdIsHealthy answers = 1 << iota
	etcdMayStop
	apiIsReady
	hasNode
)

func (h *Host) runs(program string) bool { return h.programs[program].Render != nil }

// tell has the host's agent told of a change.
func (h *Host) tell(worse bool) {
	if changed := h.changed; changed != nil {
		h.world.later(func() { changed(worse) })
	}
}

// endPrograms does so behind the agent's back.
func (h *Host) endPrograms() {
	if len(h.programs) > 0 {
		clear(h.programs)
		h.cluster.refresh()
		h.tell(true)
	}
}

// Crash ends one program behind the agent's back.
func (h *Host) Crash(program string) {
	_ = h.Kill(context.Background(), program)
	h.world.lock()
	defer h.world.unlock()
	h.tell(true)
}

// Watch implements hostos.OS.
func (h *Host) Watch(changed func(worse bool)) bool {
	h.world.lock()
	defer h.world.unlock()
	h.changed = changed
	return true
}

// RemoveUnits implements hostos.OS.
func (h *Host) RemoveUnits(context.Context) error { return nil }

// Check implements hostos.OS.
func (h *Host) Check(name string) supervisor.State {
	h.world.lock()
	defer h.world.unlock()
	return supervisor.State{Running: h.runs(name)}
}

// IsOutdated implements hostos.OS.
func (h *Host) IsOutdated(program hostos.Program) bool {
	h.world.lock()
	running := h.programs[program.Name]
	h.world.unlock()
	return running.Render != nil && running.Render().Version != program.Render().Version
}

// Ensure implements hostos.OS.
func (h *Host) Ensure(ctx context.Context, program hostos.Program) supervisor.State {
	h.world.lock()
	defer h.world.unlock()
	switch {
	case h.refusalOf(program.Name) != "":
		return supervisor.State{Exits: 2, LastExit: h.refusalOf(program.Name)}
	case !h.runs(program.Name) && ctx.Err() == nil:
		if h.programs[program.Name] = program; program.Name == "etcd" && h.plan.ControlPlane != nil {
			h.files[kubeconf.Host{Dir: dir}.EtcdData(h.plan.ControlPlane.Etcd.Data)] = nil
			h.cluster.etcd.start(h.plan)
		}
		h.noteChangeOf(program.Name)
	}
	return supervisor.State{Running: h.runs(program.Name)}
}

// Stop implements hostos.OS.
func (h *Host) Stop(ctx context.Context, name string) error { return h.Kill(ctx, name) }

// Kill implements hostos.OS.
func (h *Host) Kill(ctx context.Context, name string) error {
	h.world.lock()
	defer h.world.unlock()
	if h.runs(name) && ctx.Err() == nil {
		delete(h.programs, name)
		h.noteChangeOf(name)
	}
	return ctx.Err()
}

func (h *Host) noteChangeOf(program string) {
	switch program {
	case "etcd", "kube-apiserver":
		h.cluster.refresh()
	case "kubelet":
		h.eraseDiscarded()
		h.cluster.notify()
	}
}

// KillPods implements hostos.OS.
func (h *Host) KillPods(context.Context) error { return nil }

// Quiesce implements hostos.OS.
func (h *Host) Quiesce(context.Context) error { return nil }

// Logs implements hostos.OS.
func (h *Host) Logs(string, int) (string, error) {
	return "", errors.New("a simulated host runs no programs")
}

var errNoAnswer = errors.New("it does not answer")

// Probe implements hostos.OS. Only etcd and the API can fail while they run.
func (h *Host) Probe(_ context.Context, _ kubeconf.Config, probe hostos.Probe) error {
	var needs answers
	switch probe.Of {
	case "etcd", "kube-apiserver":
		needs = etcdIsHealthy
	case hostos.OfAPI:
		needs = apiIsReady
	case hostos.OfNode:
		needs = apiIsReady | hasNode
	}
	if !h.says(needs) {
		return errNoAnswer
	}
	return nil
}

func (h *Host) says(all answers) bool {
	h.world.lock()
	defer h.world.unlock()
	return h.answers&all == all
}

// EtcdMayStop implements hostos.OS.
func (h *Host) EtcdMayStop(context.Context, kubeconf.Config) error {
	if !h.says(etcdMayStop) {
		return errors.New("etcd would lack a majority without this member")
	}
	return nil
}

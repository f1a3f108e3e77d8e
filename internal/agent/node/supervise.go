package node

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/agent/supervisor"
	"github.com/muster/muster/internal/gateway/resident"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// supervise starts a program if need be, restarts it if its command has changed, and asks how it is.
func supervise(ctx context.Context, t *task) error {
	p := t.duty.program
	if t.process.Render == nil {
		t.process = p.processFor(t.os, t.config)
	}
	if !t.wasMet {
		if err := t.os.Render(func() map[string][]byte { return t.config.WithOptions(p.command(t.config)).Files }); err != nil {
			return err
		}
	}
	if t.os.IsOutdated(t.process) {
		if p.beforeRestart != nil {
			if err := p.beforeRestart(ctx, t); err != nil {
				return err
			}
		}
		if err := t.os.Stop(ctx, p.name); err != nil {
			return err
		}
	}
	if p.beforeStart != nil && !t.os.Check(p.name).Running {
		if err := p.beforeStart(t); err != nil {
			t.log.Warn("cannot prepare a program's start", "program", p.name, "error", err)
		}
	}
	if p.mayStart != nil && !t.os.Check(p.name).Running {
		if err := p.mayStart(ctx, t); err != nil {
			t.state = supervisor.State{}
			return err
		}
	}
	if t.state = t.os.Ensure(ctx, t.process); !t.state.Running {
		return errors.New(p.name + " is not running")
	}
	probe := p.health(t.config)
	probe.Of = p.name
	answer := t.os.Probe(ctx, t.config, probe)
	if p.mend != nil {
		return p.mend(ctx, t, answer)
	}
	return answer
}

// processFor gives a program the Version that decides about restarts. That covers its command, the restarts ordered and,
// for a file of the Release, its digest. Muster's own binary is left out, so that upgrading the agent restarts nothing.
func (p *program) processFor(os hostos.OS, config kubeconf.Config) hostos.Program {
	executable := ""
	if !p.own {
		executable = os.Executable(p.name)
	}
	versionOf := func(command kubeconf.Program) string {
		encoded, _ := json.Marshal(command)
		return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(encoded, executable, config.Node.Restarts[protocol.TierOf(p.name)])))
	}
	return hostos.Program{Name: p.name, Render: sync.OnceValue(func() *supervisor.Program {
		command := config.WithOptions(p.command(config))
		process := &supervisor.Program{Name: p.name, Args: slices.Concat(command.Args, command.FirstArgs), Env: command.Env, Version: versionOf(command)}
		process.After, process.HasContainers = ProgramNames()[:slices.Index(programs, p)], p.hasContainers
		if p.shutdownDelay != nil {
			process.ShutdownDelay = p.shutdownDelay(config)
		}
		if p.formerly != nil {
			process.SameAs = versionOf(config.WithOptions(p.formerly(config)))
		}
		return process
	})}
}

// halt stops a program and all that wait for it, the last first, so that an API server finishes its requests while its etcd is still there.
// The program must wait, directly or not, for the caller's duty, which has not been met yet: that keeps it from starting again too early.
func (t *task) halt(ctx context.Context, name string) error {
	var halted []int
	t.mu.Lock()
	for i, d := range t.duties {
		if d.name == name || slices.ContainsFunc(d.waitsFor, func(other int) bool { return slices.Contains(halted, other) }) {
			halted = append(halted, i)
			if t.tasks[i] != nil && !t.ended {
				t.replace(i, true)
			}
		}
	}
	t.mu.Unlock()
	for _, i := range slices.Backward(halted) {
		if p := t.duties[i].program; p != nil {
			if err := t.os.Stop(ctx, p.name); err != nil {
				return err
			}
		}
	}
	return nil
}

// prepareEtcdStop goes before a stop from which the member is to return.
func prepareEtcdStop(ctx context.Context, t *task) error {
	if !t.os.Check("etcd").Running {
		return nil
	}
	if err := t.os.EtcdMayStop(ctx, t.config); err != nil {
		return err
	}
	return t.halt(ctx, "kube-apiserver")
}

// restartRenewedKubelet restarts a kubelet whose certificate has been renewed. Its pods run on.
func restartRenewedKubelet(ctx context.Context, t *task, answer error) error {
	t.mu.Lock()
	certificates, peers := t.certificates, t.plan.Peers
	t.mu.Unlock()
	asking, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if !certificates.KubeletMustRestart(asking, peers) {
		return answer
	}
	t.log.Info("restarting the kubelet for its new certificate")
	return errors.Join(errors.New("it restarts for its new certificate"), t.os.Stop(ctx, "kubelet"))
}

// restartHung is needed since there may be no other host to take the address.
func restartHung(ctx context.Context, t *task, answer error) error {
	switch {
	case !errors.Is(answer, resident.ErrNoAnswer):
		t.since = time.Time{}
	case t.since.IsZero():
		t.since = time.Now()
	case time.Since(t.since) > patience:
		t.since = time.Time{}
		_ = t.os.Kill(ctx, t.duty.program.name)
	}
	return answer
}

// serviceRepair is the check of Services' addresses with which an API server starts. A Service that is made at that moment can fail it.
// Kubernetes 1.34 then does not try again, but exits after a minute.
const serviceRepair = "poststarthook/start-service-ip-repair-controllers"

// restartStuckAPI saves most of that minute. It restarts only once, since the check may be slow for the number of Services.
func restartStuckAPI(ctx context.Context, t *task, answer error) error {
	refusal, _ := errors.AsType[hostos.Refusal](answer)
	switch {
	case !slices.Equal(refusal.Failed, []string{serviceRepair}):
		t.since, t.seen = time.Time{}, t.seen && answer != nil
	case t.since.IsZero():
		t.since = time.Now()
	case !t.seen && time.Since(t.since) > 5*time.Second:
		t.seen = true
		t.log.Info("restarting the API server, whose first check of Services does not end")
		_ = t.os.Kill(ctx, "kube-apiserver")
	}
	return answer
}

// endAPIWithoutEtcd ends an API server whose etcd has died and stays dead, as on a full disk. Balancers send it no new
// connections, but its clients would keep theirs, and get no answers. Once is enough, since its successor gets no clients.
func endAPIWithoutEtcd(ctx context.Context, t *task) error {
	err := t.os.Probe(ctx, t.config, hostos.Probe{Of: hostos.OfEtcdPort, URL: "tcp://" + kubeconf.EtcdMetricsAddress})
	// A dead etcd's port refuses at once. A timeout tells only of load, which a new API server would add to.
	late, isNet := errors.AsType[net.Error](err)
	if err == nil || isNet && late.Timeout() || t.since.IsZero() {
		t.since, t.seen = time.Now(), false
	} else if !t.seen && time.Since(t.since) > tolerance {
		t.seen = true
		_ = t.os.Kill(ctx, "kube-apiserver")
	}
	return nil
}

//go:build linux

package linux

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/supervisor"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

const (
	steadyInterval = 2 * time.Second
	// tolerance is how long a check may fail before a duty that was met counts as unmet.
	tolerance = 15 * time.Second
	// patience is how long a patient duty may stay unmet before that is a problem.
	patience = time.Minute
)

// check returns nil when a duty is met. It may do what it takes to meet it.
type check func(context.Context) error

// duty is one thing that a node keeps true.
type duty struct {
	step  string
	check check
	// program, if set, is kept running.
	program *kubeconf.Program
	// beforeRestart, if set, runs before the program is stopped for a change.
	beforeRestart check
	// beforeStart, if set, runs while the program does not. Its failure holds nothing up.
	beforeStart func() error
	// after must each have been met once before this duty starts. A program that already runs is never stopped for them.
	after []*duty
	// every is the time between checks while the duty is met; once means never again.
	every time.Duration
	once  bool
	// timeout bounds one check; by default ten seconds.
	timeout time.Duration
	// patient duties are expected to fail their check for a while.
	patient bool

	metOnce chan struct{}
}

// standing is how a duty stands. Setting the zero value makes a duty unmet only if nothing is known of it yet.
type standing struct {
	known, met bool
	problem    string
}

// keep works on all duties at once until ctx ends, and reports the first that is not met.
func (r *run) keep(ctx context.Context, duties []*duty) {
	var mu sync.Mutex
	standings := make([]standing, len(duties))
	for _, d := range duties {
		d.metOnce = make(chan struct{})
	}
	var running sync.WaitGroup
	for i, d := range duties {
		running.Go(func() {
			r.attend(ctx, d, func(now standing) {
				mu.Lock()
				defer mu.Unlock()
				if now == standings[i] && now.known || !now.known && standings[i].known || ctx.Err() != nil {
					return
				}
				now.known = true
				if now.problem != "" {
					r.Log.Warn("a step keeps failing", "step", d.step, "problem", now.problem)
				} else if now.met {
					r.Log.Info("done", "step", d.step)
				}
				standings[i] = now
				if progress, known := summarise(duties, standings); known {
					progress.Plan = r.node.Digest
					r.report.Progress(progress)
				}
			})
		})
	}
	running.Wait()
}

func summarise(duties []*duty, standings []standing) (progress api.HostProgress, known bool) {
	i := slices.IndexFunc(standings, func(s standing) bool { return s.problem != "" })
	if i < 0 {
		i = slices.IndexFunc(standings, func(s standing) bool { return !s.met })
	}
	if i < 0 {
		return api.HostProgress{Step: "running", Done: true}, true
	}
	progress = api.HostProgress{Step: duties[i].step, Problem: standings[i].problem}
	if duties[i].program != nil {
		progress.Program = duties[i].program.Name
	}
	return progress, standings[i].known
}

func (r *run) attend(ctx context.Context, d *duty, set func(standing)) {
	for _, earlier := range d.after {
		select {
		case <-earlier.metOnce:
		case <-ctx.Done():
			return
		}
	}
	// A first check may hang, as when the balancer holds it until the API answers. The host then says what it waits for.
	defer time.AfterFunc(2*time.Second, func() { set(standing{}) }).Stop()
	markMet := sync.OnceFunc(func() { close(d.metOnce) })
	lastMet, met := time.Now(), false
	for ctx.Err() == nil {
		state, err := r.attempt(ctx, d, met)
		failingFor := time.Since(lastMet)
		delay := min(100*time.Millisecond+failingFor/50, steadyInterval)
		switch {
		case err == nil:
			lastMet, met, delay = time.Now(), true, cmp.Or(d.every, steadyInterval)
			set(standing{known: true, met: true})
			markMet()
		case met && state.Running && failingFor < tolerance:
			delay = time.Second
		case state.Exits >= 2:
			met = false
			set(standing{known: true, problem: fmt.Sprintf("%s keeps exiting: %s", d.program.Name, state.LastExit)})
		case !d.patient || failingFor > patience:
			met, delay = false, max(delay, time.Second)
			set(standing{known: true, problem: err.Error()})
		default:
			met = false
			set(standing{known: true})
		}
		if met && d.once {
			return
		}
		sleep(ctx, delay)
	}
}

// attempt starts a duty's program if need be, and runs its check.
func (r *run) attempt(ctx context.Context, d *duty, met bool) (state supervisor.State, err error) {
	if d.program != nil {
		if !met {
			if err := writeFiles(d.program.Files); err != nil {
				return state, err
			}
		}
		program := supervisor.Program{
			Name: d.program.Name, Args: slices.Concat(d.program.Args, d.program.FirstArgs), Env: d.program.Env, Version: r.versionOf(d.program),
		}
		if d.beforeRestart != nil && r.programs.IsOutdated(program) {
			if err := d.beforeRestart(ctx); err != nil {
				return r.programs.Check(program.Name), err
			}
		}
		if d.beforeStart != nil && r.programs.IsOutdated(program) {
			_ = r.programs.Stop(ctx, program.Name)
		}
		if d.beforeStart != nil && !r.programs.Check(program.Name).Running {
			if err := d.beforeStart(); err != nil {
				r.Log.Warn("cannot prepare a program's start", "program", program.Name, "error", err)
			}
		}
		state = r.programs.Ensure(ctx, program)
		if !state.Running {
			return state, errors.New(d.program.Name + " is not running")
		}
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(d.timeout, 10*time.Second))
	defer cancel()
	return state, d.check(ctx)
}

// versionOf covers the program's configuration, the restarts ordered and, for a file of the Release, its digest.
// Muster's own binary is left out, so that upgrading the agent restarts nothing.
func (r *run) versionOf(program *kubeconf.Program) string {
	binary := ""
	if !slices.Contains(ownPrograms, program.Name) {
		binary, _ = os.Readlink(filepath.Join(r.binDir(), program.Name))
	}
	encoded, _ := json.Marshal(program)
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(encoded, binary, r.node.Restarts[protocol.TierOf(program.Name)])))
}

package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/agent/supervisor"
	"github.com/muster/muster/internal/kubeconf"
)

const (
	steadyInterval = 2 * time.Second
	checkTimeout   = 10 * time.Second
	// tolerance is how long a running program may fail its check before it counts as unwell.
	tolerance = 15 * time.Second
	// patience is how long a patient duty may stay unmet before that is a problem.
	patience = time.Minute
)

// task is a duty's reconciler, for as long as the parts that it reads stay the same. It makes one attempt at a time,
// and has a goroutine only during one.
type task struct {
	*Runner
	duty *duty

	// These belong to the attempts. config has only the parts of the plan that the duty reads.
	config  kubeconf.Config
	process hostos.Program
	// state is how the duty's program stood at the last attempt. wasMet is a copy of met from the start of this one.
	state  supervisor.State
	wasMet bool
	every  time.Duration
	// since and seen are for a check that remembers something from one attempt to the next.
	since time.Time
	seen  bool

	// Runner.mu covers the rest.
	begun, ended bool
	// busy is set from when an attempt is due until it has returned, and again asks for another after it.
	busy, again bool
	cancel      context.CancelFunc
	timer       *time.Timer
	lastMet     time.Time
	// caughtUp is when the duty was first met. known is false until there is something to say of it.
	caughtUp   time.Time
	known, met bool
	// faltering tasks count as met, though their last attempt failed.
	faltering bool
	problem   string
}

func (t *task) begin() {
	t.begun, t.busy, t.lastMet, t.every = true, true, time.Now(), t.duty.every
	plan := t.plan
	if t.duty.index == fetchIndex {
		plan = t.newest
	}
	t.config = kubeconf.Config{Host: t.host, Node: t.duty.reads.of(plan)}
}

func (t *task) end() {
	t.ended = true
	t.stopTimer()
	if t.busy {
		t.ending++
	}
	if t.cancel != nil {
		t.cancel()
	}
}

// wake has an attempt made now, or after the present one.
func (t *task) wake() {
	if t.again = t.busy; !t.busy {
		t.busy = true
		t.spawn([]*task{t})
	}
}

// after replaces the task's timer. do runs under the Runner's lock.
func (t *task) after(delay time.Duration, do func()) {
	t.stopTimer()
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.timer == timer {
			do()
		}
	})
	t.timer = timer
}

func (t *task) stopTimer() {
	if t.timer != nil {
		t.timer.Stop()
		t.timer = nil
	}
}

// spawn makes the attempts that are due.
func (r *Runner) spawn(due []*task) {
	for _, t := range due {
		r.workers.Go(func() {
			for t != nil {
				t = t.attempt()
			}
		})
	}
}

// attempt does the duty once. It may return another task that has become due, which saves starting a goroutine for that.
func (t *task) attempt() (next *task) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var err error
	if t.prepare(cancel) {
		err = supervisor.Contain(t.log, t.duty.step, func() error { return t.duty.do(ctx, t) })
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.busy, t.cancel = false, nil; t.ended {
		t.ending--
	} else {
		t.conclude(err)
	}
	if due := t.ready(); len(due) > 0 {
		next = due[0]
		t.spawn(due[1:])
	}
	t.publish()
	return next
}

// prepare reports whether the task is still wanted.
func (t *task) prepare(cancel context.CancelFunc) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended {
		return false
	}
	t.cancel, t.wasMet = cancel, t.met
	t.stopTimer()
	switch {
	case t.duty.lasting && t.problem == "":
		t.settle(true, "")
		t.publish()
	case t.duty.lasting:
		// One that fails at every start must not look well in between.
		t.after(tolerance, func() { t.lastMet = time.Now(); t.settle(true, ""); t.publish() })
	case !t.known && t.polls && t.duty.index != fetchIndex:
		// A first check may hang, as when the balancer holds it until the API answers. The host then says what it waits for.
		// Reading the Release's files is slow on a healthy host too, so that duty announces itself once it has to fetch.
		t.after(steadyInterval, func() { t.known = true; t.publish() })
	}
	return true
}

// announce reports the step while its attempt still runs. Otherwise a step is reported only once it has failed.
func (t *task) announce() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.known = true
	t.publish()
}

// conclude takes an attempt's outcome, and decides when the next is due.
func (t *task) conclude(err error) {
	t.stopTimer()
	_, panicked := errors.AsType[*supervisor.Panic](err)
	failingFor := time.Since(t.lastMet)
	delay := min(100*time.Millisecond+failingFor/50, steadyInterval)
	if !t.polls {
		delay = tolerance
	}
	switch t.faltering = false; {
	case err == nil:
		t.lastMet, delay = time.Now(), cmp.Or(t.every, steadyInterval)
		t.settle(true, "")
	case panicked || !t.duty.patient:
		delay = min(max(failingFor/2, 200*time.Millisecond), 5*time.Second)
		t.settle(false, err.Error())
	case t.met && t.state.Running && failingFor < tolerance:
		t.faltering, t.known, delay = true, true, max(delay, time.Second)
	case t.state.Exits >= 2:
		t.settle(false, fmt.Sprintf("%s keeps exiting: %s", t.duty.program.name, t.state.LastExit))
	case failingFor > patience:
		t.settle(false, err.Error())
	default:
		t.settle(false, "")
	}
	switch finished := err == nil && (t.duty.once || t.duty.lasting); {
	case finished:
	case t.again:
		// A success may be from before the change.
		t.known = err != nil
		t.wake()
	case err != nil || t.polls:
		t.after(delay, t.wake)
	}
}

func (t *task) settle(met bool, problem string) {
	if problem != "" && problem != t.problem {
		t.log.Warn("a step keeps failing", "step", t.duty.step, "problem", problem)
	} else if met && !t.met && t.polls {
		t.log.Info("done", "step", t.duty.step)
	}
	if t.known, t.met, t.problem = true, met, problem; met && t.caughtUp.IsZero() {
		t.caughtUp = time.Now()
	}
}

// Package supervisor runs programs that outlive the agent, and adopts them again when it restarts. Under systemd each is a service.
//
// There are no pid files, which a crash could leave unwritten and a reboot stale. A program is recognised in /proc
// by the path that it was started under, and its environment says which configuration it was started with.
package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	stopGrace = 30 * time.Second
	// A program that ran for stableAfter is not held to its earlier exits.
	stableAfter = time.Minute
	maxBackoff  = 10 * time.Second
)

// Program is something to keep running.
type Program struct {
	// Name is that of an executable, or a link to one, in the supervisor's directory of programs.
	Name string
	Args []string
	// Env are further NAME=VALUE variables.
	Env []string
	// Version names everything that the program reads only when it starts. A running program of another Version is outdated.
	Version string
	// SameAs, if set, is the Version that an earlier agent gave to a program which serves as well.
	SameAs string

	// The rest matters only under systemd.

	// After names the programs that must outlast this one when the host shuts down.
	After []string
	// HasContainers is set for a program whose children stay when it stops.
	HasContainers bool
	// ShutdownDelay is how long it may hold up a shutdown, through logind.
	ShutdownDelay time.Duration
}

// launcher is a way to start programs.
type launcher interface {
	start(ctx context.Context, program Program, path string, environment []string) (*process, error)
	// outcome describes how a program has ended by itself, and stopped is told of one that was ended on purpose.
	outcome(name string, ended *process) string
	stopped(ctx context.Context, name string)
	tail(name string, lines int) ([]byte, error)
	remove(ctx context.Context) error
}

// State is how a program stands.
type State struct {
	Running bool
	// Since is when it was started or adopted.
	Since time.Time
	// Exits counts its recent exits, and LastExit describes the last.
	Exits    int
	LastExit string
}

// Supervisor keeps the programs of one directory. Any of its methods may be called at once.
type Supervisor struct {
	binDir   string
	logs     logFiles
	launcher launcher

	mu    sync.Mutex
	slots map[string]*slot
}

// slot is one program's place. Its lock also covers its process.
type slot struct {
	sync.Mutex
	name    string
	process *process
	State
	notBefore time.Time
}

// New returns a supervisor for the programs in binDir, which comes first on their PATH. Without systemd they are the caller's children.
func New(binDir, logDir string, systemd *Systemd) *Supervisor {
	s := &Supervisor{binDir: binDir, logs: logFiles(logDir), launcher: children{logFiles(logDir)}, slots: map[string]*slot{}}
	if systemd != nil {
		s.launcher = &services{Systemd: *systemd, logFiles: s.logs}
	}
	return s
}

// lock returns a program's slot, locked. It adopts the program the first time that it is asked about.
func (s *Supervisor) lock(name string) *slot {
	s.mu.Lock()
	if s.slots[name] == nil {
		s.slots[name] = &slot{name: name, process: find(filepath.Join(s.binDir, name)), State: State{Since: time.Now()}}
	}
	slot := s.slots[name]
	s.mu.Unlock()
	slot.Lock()
	return slot
}

// Check returns how a program stands, and starts nothing.
func (s *Supervisor) Check(name string) State {
	slot := s.lock(name)
	defer slot.Unlock()
	return s.check(slot)
}

func (s *Supervisor) check(slot *slot) State {
	if slot.process != nil && time.Since(slot.Since) > stableAfter {
		slot.Exits = 0
	}
	if slot.process != nil && !slot.process.alive() {
		slot.failed(s.launcher.outcome(slot.name, slot.process))
	}
	slot.Running = slot.process != nil
	return slot.State
}

func (slot *slot) failed(how string) {
	slot.process, slot.LastExit = nil, how
	slot.notBefore = time.Now().Add(min(100*time.Millisecond<<min(slot.Exits, 10), maxBackoff))
	slot.Exits++
}

// IsOutdated reports whether a program runs in another Version.
func (s *Supervisor) IsOutdated(program Program) bool {
	slot := s.lock(program.Name)
	defer slot.Unlock()
	return s.check(slot).Running && slot.process.version != program.Version && slot.process.version != cmp.Or(program.SameAs, program.Version)
}

// Ensure starts a program that is not running, unless it has just exited.
// It starts nothing once ctx has ended, so a Stop that follows the end of ctx has the last word.
func (s *Supervisor) Ensure(ctx context.Context, program Program) State {
	slot := s.lock(program.Name)
	defer slot.Unlock()
	if !s.check(slot).Running && time.Now().After(slot.notBefore) && ctx.Err() == nil {
		var err error
		if slot.process, err = s.start(ctx, program); err != nil {
			slot.failed(err.Error())
		}
		slot.Since = time.Now()
	}
	s.logs.rotate(program.Name)
	return s.check(slot)
}

func (s *Supervisor) start(ctx context.Context, program Program) (*process, error) {
	// The agent's own environment may hold its join token, and ETCD_ variables would override flags.
	environment := append([]string{"PATH=" + s.binDir + ":" + SystemPath, versionVariable + program.Version}, program.Env...)
	started, err := s.launcher.start(ctx, program, filepath.Join(s.binDir, program.Name), environment)
	if err == nil {
		started.version = program.Version
	}
	return started, err
}

// RemoveUnits takes away all that systemd has been told of the programs, which must have stopped.
func (s *Supervisor) RemoveUnits(ctx context.Context) error { return s.launcher.remove(ctx) }

// SystemPath is where programs look for those of the host.
const SystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Stop asks a program to end, and kills it if it does not.
func (s *Supervisor) Stop(ctx context.Context, name string) error {
	if s.end(ctx, name, syscall.SIGTERM) == nil {
		return nil
	}
	return s.Kill(ctx, name)
}

// Kill ends a program at once, and returns when it is gone.
func (s *Supervisor) Kill(ctx context.Context, name string) error {
	return s.end(ctx, name, syscall.SIGKILL)
}

func (s *Supervisor) end(ctx context.Context, name string, signal syscall.Signal) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ending, err := s.signal(name, signal)
	if err != nil {
		return fmt.Errorf("ending %s: %w", name, err)
	}
	// The slot is not held meanwhile: a program may take long to stop, and a Kill must not wait for that.
	err = wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, stopGrace, true, func(context.Context) (bool, error) {
		slot := s.lock(name)
		defer slot.Unlock()
		if !s.check(slot).Running {
			if slot.Exits > 0 {
				s.launcher.stopped(ctx, name)
			}
			slot.State, slot.notBefore = State{}, time.Time{}
		}
		return ending == nil || slot.process != ending, nil
	})
	if err != nil && ending != nil {
		return fmt.Errorf("%s (process %d) does not end", name, ending.handle.Pid)
	}
	return nil
}

// signal returns the process that it has signalled, or nil.
func (s *Supervisor) signal(name string, signal syscall.Signal) (*process, error) {
	slot := s.lock(name)
	defer slot.Unlock()
	if slot.process == nil {
		return nil, nil
	}
	// Kubernetes' programs take a second SIGTERM as an order to drop their requests.
	if signal == syscall.SIGTERM && slot.process.ending {
		signal = 0
	}
	if err := slot.process.handle.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return nil, err
	}
	slot.process.ending = true
	return slot.process, nil
}

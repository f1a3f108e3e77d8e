// Package node makes a host match its part in a cluster. A table describes the programs (programs.go), and another the rest of
// what a host keeps true (duties.go). Each row has a reconciler of its own, which only a change to the parts of the plan that
// it reads disturbs. All of this runs the same on a real and on a simulated host.
package node

import (
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// Reporter takes what a Runner has to say. Repeating a report costs nothing.
type Reporter interface {
	Progress(api.HostProgress)
	Certificates(api.HostCertificates)
	Cluster(protocol.ClusterReport)
	// Directories is the number of local volumes on the disk.
	Directories(count int32)
	// EtcdDisk takes nil for a disk that has room.
	EtcdDisk(short *protocol.EtcdDisk)
	BGP([]api.BGPSession)
}

// Runner follows the plans of one claim.
type Runner struct {
	os      hostos.OS
	manager hostos.Manager
	report  Reporter
	log     *slog.Logger
	duties  []*duty
	// polls is false on a host that tells of every change.
	polls   bool
	workers sync.WaitGroup
	// proxyFlushed is the kernel's word that kube-proxy must restart.
	proxyFlushed atomic.Bool

	// changing is held while one plan replaces another. It covers lacking and held, and is locked before mu.
	changing sync.Mutex
	// lacking is set while some of the newest plan's files are missing. held is then the setup that is installed, or nil.
	lacking bool
	held    *setup

	// mu covers the rest, and the tasks. The host is never called under it.
	mu sync.Mutex
	// newest is the plan that was ordered, and plan the one in force. They differ until the newest one's files are there.
	newest, plan *protocol.Node
	// unchecked is set until the newest plan's files have been looked for.
	unchecked bool
	host      kubeconf.Host
	// tasks are by their duties' indexes, and nil for a duty that the host does not have.
	tasks []*task
	// ending counts the attempts of replaced tasks that have not returned yet.
	ending       int
	said         api.HostProgress
	certificates hostos.Certificates
	inside       inside
}

// New returns a Runner without a plan.
func New(os hostos.OS, manager hostos.Manager, report Reporter, log *slog.Logger) *Runner {
	r := &Runner{os: os, manager: manager, report: report, log: log, duties: allDuties, tasks: make([]*task, len(allDuties))}
	r.polls = !os.Watch(r.recheck)
	return r
}

// Follow makes the host match a plan, and keeps it so until the next. It returns at once.
func (r *Runner) Follow(plan *protocol.Node) {
	r.changing.Lock()
	defer r.changing.Unlock()
	plan = r.afterBoot(plan)
	r.mu.Lock()
	if plan == r.newest {
		r.mu.Unlock()
		return
	}
	if r.newest == nil || !sameRelease(r.newest.Release, plan.Release) {
		r.unchecked = true
		r.replace(fetchIndex, true)
	}
	r.newest = plan
	r.mu.Unlock()
	r.putInForce()
}

// Stop ends the Runner's work, and waits for that. The programs run on, and the next Runner adopts them.
func (r *Runner) Stop() {
	r.changing.Lock()
	r.mu.Lock()
	for i := range r.tasks {
		r.replace(i, false)
	}
	r.mu.Unlock()
	r.changing.Unlock()
	r.workers.Wait()
}

// putInForce has the duties follow as much of the newest plan as the host has the files for. changing must be held.
func (r *Runner) putInForce() {
	plan := r.newest
	if r.unchecked {
		plan = nil
	} else if r.lacking {
		plan = r.held.holdBack(r.os, plan)
	}
	var host kubeconf.Host
	var changed parts
	if plan != nil {
		host, changed = r.os.Begin(plan), differences(r.plan, plan)
		host.Defaults = r.defaultsFor(host, plan)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if plan != nil {
		r.plan, r.host = plan, host
		r.inside.endOrders()
		for i, d := range r.duties {
			switch t, has := r.tasks[i], d.appliesTo(plan); {
			case i == fetchIndex:
			case t == nil || !has || changed&d.reads != 0:
				r.replace(i, has)
			case t.faltering:
				// A failing check is tolerated only under the plan that it has passed for. The next plan is not done until it passes again.
				t.met = false
			}
		}
	}
	r.spawn(r.ready())
	r.publish()
}

// replace ends a duty's task, if it has one, and gives it a new one if it is to have one.
func (r *Runner) replace(index int, has bool) {
	if old := r.tasks[index]; old != nil {
		old.end()
	}
	if r.tasks[index] = nil; has {
		r.tasks[index] = &task{Runner: r, duty: r.duties[index]}
	}
}

// ready begins the tasks that wait for nothing more, and returns them. None begins beside the last attempt of a replaced one,
// which could undo its work.
func (r *Runner) ready() (begun []*task) {
	isBehind := func(index int) bool { return r.tasks[index] != nil && r.tasks[index].caughtUp.IsZero() }
	for i, t := range r.tasks {
		if t != nil && !t.begun && r.ending == 0 && (i == fetchIndex || !r.unchecked) && !slices.ContainsFunc(t.duty.waitsFor, isBehind) {
			t.begin()
			begun = append(begun, t)
		}
	}
	return begun
}

// recheck is how a host that is not polled tells of a change.
func (r *Runner) recheck(worse bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.tasks {
		if t == nil || !t.begun || !t.duty.patient {
			continue
		}
		if t.met && !t.faltering {
			if !worse || t.duty.once {
				continue
			}
			t.known, t.lastMet = false, time.Now()
		}
		t.wake()
	}
}

// publish reports the first problem, or else the first duty that is not met. While that one has not been looked at it says
// nothing, so that neither a new plan nor a new agent makes a healthy host look unwell.
func (r *Runner) publish() {
	fetch := r.tasks[fetchIndex]
	if fetch == nil || r.plan != r.newest && (!fetch.known || fetch.met) {
		return
	}
	i := slices.IndexFunc(r.tasks, func(t *task) bool { return t != nil && t.problem != "" })
	if i < 0 {
		i = slices.IndexFunc(r.tasks, func(t *task) bool { return t != nil && (!t.met || !t.known) })
	}
	progress := api.HostProgress{Plan: r.newest.Digest}
	switch {
	case i >= 0 && !r.tasks[i].known:
		return
	case i >= 0:
		progress.Step, progress.Problem = r.duties[i].step, r.tasks[i].problem
		if program := r.duties[i].program; program != nil {
			progress.Program = program.name
		}
	case r.newest.Standby:
		progress.Step, progress.Done = "standing by", true
	default:
		progress.Step, progress.Done = "running", true
	}
	if progress != r.said {
		r.said = progress
		r.report.Progress(progress)
	}
}

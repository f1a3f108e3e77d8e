package supervisor

import (
	"os"
	"strings"

	"github.com/prometheus/procfs"
)

const versionVariable = "MUSTER_PROGRAM_VERSION="

// process is a program's one process: a child of this agent, of an earlier one, or of systemd.
type process struct {
	handle  *os.Process
	version string
	// ending is set once it has been asked to end.
	ending bool

	// A child has exited, and status is set once that is closed. Any other has started instead.
	exited  chan struct{}
	status  error
	started uint64
}

// find adopts the process that was started under path, if there is one.
func find(path string) *process {
	for _, candidate := range Processes() {
		if args, _ := candidate.CmdLine(); len(args) == 0 || args[0] != path {
			continue
		}
		// A child that the program has forked looks the same until it calls exec, but leads no session.
		stat, err := candidate.Stat()
		if err != nil || stat.Session != candidate.PID || !SharesNamespace(candidate, "pid") {
			continue
		}
		adopted := adopt(candidate.PID)
		if adopted == nil {
			continue
		}
		Protect(candidate.PID)
		environment, _ := candidate.Environ()
		for _, entry := range environment {
			if version, ok := strings.CutPrefix(entry, versionVariable); ok {
				adopted.version = version
			}
		}
		return adopted
	}
	return nil
}

// adopt returns nil for a process that has gone.
func adopt(pid int) *process {
	found, err := procfs.NewProc(pid)
	if err != nil {
		return nil
	}
	stat, err := found.Stat()
	if err != nil {
		return nil
	}
	handle, err := os.FindProcess(pid)
	if err != nil {
		return nil
	}
	return &process{handle: handle, started: stat.Starttime}
}

// Processes returns every process that can be seen.
func Processes() []procfs.Proc {
	all, _ := procfs.AllProcs()
	return all
}

// SharesNamespace reports whether a process is in the caller's namespace of a kind.
// A machine that runs a lab sees the lab hosts' programs under the very paths of its own.
func SharesNamespace(other procfs.Proc, kind string) bool {
	theirs, err := other.Namespaces()
	self, _ := procfs.Self()
	ours, _ := self.Namespaces()
	return err == nil && theirs[kind].Inode == ours[kind].Inode
}

func (p *process) alive() bool {
	if p.exited != nil {
		select {
		case <-p.exited:
			return false
		default:
			return true
		}
	}
	now, err := procfs.NewProc(p.handle.Pid)
	if err != nil {
		return false
	}
	stat, err := now.Stat()
	if err != nil || stat.Starttime != p.started {
		return false
	}
	// A zombie still holds its ports for as long as it has other threads.
	ended := stat.State == "Z" && stat.NumThreads <= 1
	if ended && stat.PPID == os.Getpid() {
		// An agent that upgrades itself keeps its process, and so the children of the binary before.
		_, _ = p.handle.Wait()
	}
	return !ended
}

// outcome describes how a process that is not alive ended.
func (p *process) outcome() string {
	if p.status != nil {
		return p.status.Error()
	}
	return "it exited"
}

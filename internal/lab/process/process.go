// Package process starts the programs that outlive a lab command, and finds them again.
package process

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/durable"
)

// Process names one process. A later one with the same ID, in this boot or another, is never taken for it.
type Process struct {
	PID     int    `json:"pid"`
	Started uint64 `json:"started"`
	Boot    string `json:"boot"`
}

// Record notes a running process in a file.
func Record(path string, pid int) (Process, error) {
	stat, err := status(pid)
	if err != nil {
		return Process{}, err
	}
	process := Process{PID: pid, Started: stat.Starttime, Boot: bootID()}
	content, err := json.Marshal(process)
	if err != nil {
		return Process{}, err
	}
	return process, durable.Write(path, content, 0o644)
}

// Find returns the process that a file names, and whether it still runs.
func Find(path string) (process Process, running bool) {
	content, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(content, &process) != nil {
		return Process{}, false
	}
	return process, process.Running()
}

// Running reports whether the process has a thread left.
func (p Process) Running() bool {
	stat, err := status(p.PID)
	return err == nil && stat.Starttime == p.Started && p.Boot == bootID() && (stat.State != "Z" || stat.NumThreads > 1)
}

// Signal sends a signal, unless the process has ended.
func (p Process) Signal(signal syscall.Signal) error {
	if !p.Running() {
		return nil
	}
	if err := syscall.Kill(p.PID, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
		return fmt.Errorf("signalling process %d: %w", p.PID, err)
	}
	return nil
}

// Kill ends the process and waits until it has gone.
func (p Process) Kill(ctx context.Context) error {
	if err := p.Signal(syscall.SIGKILL); err != nil {
		return err
	}
	gone := func(context.Context) (bool, error) { return !p.Running(), nil }
	if err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Minute, true, gone); err != nil {
		return fmt.Errorf("process %d does not end: %w", p.PID, err)
	}
	return nil
}

func status(pid int) (procfs.ProcStat, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return proc.Stat()
}

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

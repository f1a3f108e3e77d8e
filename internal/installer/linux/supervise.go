//go:build linux

package linux

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// handover is what init gives each worker, on its standard input.
type handover struct {
	// Secret outlives a worker, since a manager takes a second one for another machine.
	Secret string
	// Log is the end of what earlier workers wrote, a panic included.
	Log string
}

// supervise is all that init does, since the kernel panics when init ends. The work is a child's, which starts programs and waits for them undisturbed.
func supervise(fallback io.Writer) {
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGPIPE)
	err := prepareRoot()
	tail := &ring{}
	output := io.MultiWriter(tail, openConsoles(fallback))
	log := slog.New(slog.NewTextHandler(output, nil))
	if err != nil {
		log.Warn("the initramfs is not fully set up", "error", err)
	}
	for secret := rand.Text(); ; time.Sleep(10 * time.Second) {
		err := runWorker(handover{Secret: secret, Log: tail.String()}, output)
		log.Error("the installer has ended, and starts again in 10 s", "because", err)
	}
}

// runWorker reaps every process that ends, until the worker and all that it started are gone.
func runWorker(given handover, output io.Writer) error {
	input, err := json.Marshal(given)
	if err != nil {
		return err
	}
	worker := &exec.Cmd{
		Path: self, Args: []string{workerName}, Env: []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"},
		Stdin: bytes.NewReader(input), Stdout: output, Stderr: output,
		// What a worker has mounted goes with it.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true, Unshareflags: unix.CLONE_NEWNS},
	}
	if err := worker.Start(); err != nil {
		return err
	}
	// The worker is reaped by then, so this only waits for the last of its output.
	defer func() { _ = worker.Wait() }()
	var ending error
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		if errors.Is(err, unix.ECHILD) {
			return ending
		}
		if pid == worker.Process.Pid {
			if ending = fmt.Errorf("exit status %d", status.ExitStatus()); status.Signaled() {
				ending = fmt.Errorf("signal: %s", status.Signal())
			}
			_ = unix.Kill(-pid, unix.SIGKILL)
		}
	}
}

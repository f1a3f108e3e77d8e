//go:build linux

package selfupgrade

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/protocol"
)

// What an old binary and a new one say to each other. No version may change it: the new one finds the variable set,
// and once a manager has welcomed it writes a line to the descriptor, which is empty unless it gives a reason to fall back.
const (
	trialVariable     = "MUSTER_ON_TRIAL"
	verdictDescriptor = 3
)

// settle is how long a binary on trial must go on running once it is welcomed, which is when it gets its plan.
var settle = 3 * time.Second

// Welcomed implements hostos.Binary.
func (b *Binary) Welcomed(skew string) {
	if b.verdict != nil {
		_, _ = fmt.Fprintln(b.verdict, skew)
	}
}

// Try implements hostos.Binary.
func (b *Binary) Try(ctx context.Context, order protocol.AgentUpgrade) error {
	path, _ := b.staged().Path(order.Digest)
	begun := b.stateOf(order)
	begun.Trials++
	if err := b.save(begun); err != nil {
		b.end(order, err)
		return nil
	}
	b.log.Info("trying a new binary", "digest", order.Digest)
	err := runOnTrial(ctx, path, order.Trial)
	if ctx.Err() != nil {
		return nil
	}
	if err == nil {
		err = b.install(path)
	}
	b.end(order, err)
	// Even the old binary starts afresh, since what it knows of the host's programs is out of date.
	return b.restart()
}

func runOnTrial(ctx context.Context, path string, patience time.Duration) error {
	verdicts, verdict, err := os.Pipe()
	if err != nil {
		return err
	}
	defer verdicts.Close()
	var said lastLine
	cmd := exec.Command(path, os.Args[1:]...)
	cmd.Env, cmd.ExtraFiles = append(os.Environ(), trialVariable+"=1"), []*os.File{verdict}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = os.Stdout, io.MultiWriter(os.Stderr, &said), time.Second
	// The signal comes when the thread that started the process ends. The tenant's programs have sessions of their own.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	err = cmd.Start()
	if _ = verdict.Close(); err != nil {
		return fmt.Errorf("the new binary does not start: %w", errors.Unwrap(err))
	}
	exited, welcomed := make(chan struct{}), make(chan string, 1)
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	go func() {
		if line, err := bufio.NewReader(verdicts).ReadString('\n'); err == nil {
			welcomed <- strings.TrimSpace(line)
		}
	}()
	defer stop(cmd.Process.Pid, exited)

	overdue := time.After(patience)
	var settled <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-exited:
			return fmt.Errorf("the new binary ended (%s)%s", cmd.ProcessState, said.quote())
		case <-overdue:
			stop(cmd.Process.Pid, exited)
			return fmt.Errorf("the new binary started, and reached no manager in %s%s", patience, said.quote())
		case objection := <-welcomed:
			if objection != "" {
				return errors.New(objection)
			}
			overdue, settled = nil, time.After(settle)
		case <-settled:
			return nil
		}
	}
}

func stop(group int, exited <-chan struct{}) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		select {
		case <-exited:
			return
		default:
			_ = syscall.Kill(-group, signal)
		}
		select {
		case <-exited:
		case <-time.After(5 * time.Second):
		}
	}
}

func (b *Binary) install(path string) error {
	durable.RemovePartial(filepath.Dir(b.installed))
	err := durable.WriteFrom(b.installed, 0o755, func(to io.Writer) error {
		from, err := os.Open(path)
		if err != nil {
			return err
		}
		defer from.Close()
		_, err = io.Copy(to, from)
		return err
	})
	if err != nil {
		return fmt.Errorf("the new binary works, and cannot be installed as %s: %w", b.installed, err)
	}
	return nil
}

// lastLine keeps the end of a process's output. It may be read once the process has been waited for.
type lastLine struct{ tail []byte }

func (l *lastLine) Write(p []byte) (int, error) {
	l.tail = append(l.tail, p...)
	l.tail = l.tail[max(0, len(l.tail)-400):]
	return len(p), nil
}

func (l *lastLine) quote() string {
	text := strings.TrimSpace(string(l.tail))
	if text == "" {
		return ""
	}
	return "; its last words were: " + text[strings.LastIndexByte(text, '\n')+1:]
}

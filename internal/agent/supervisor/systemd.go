package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/internal/command"
	"github.com/muster/muster/internal/durable"
)

// Systemd says where the files of programs' services go. A boot empties both directories.
type Systemd struct {
	// Dir is /run/systemd, and ScriptDir one of the agent's own.
	Dir, ScriptDir string
}

// services runs each program as a service of systemd, which stops them in order when the host shuts down.
type services struct {
	Systemd
	// logFiles are those of programs that an agent has started as its children, beside the tags that name the others in the journal.
	logFiles
	// writing covers the files that the services share.
	writing sync.Mutex
}

func (s *services) unitPath(name string) string { return filepath.Join(s.Dir, "system", name) }

func (s *services) start(ctx context.Context, program Program, path string, environment []string) (*process, error) {
	// Half a start could leave a program that nobody knows of.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
	defer cancel()
	scriptPath, unit := filepath.Join(s.ScriptDir, program.Name), UnitOf(program.Name)
	if _, err := writeChanged(scriptPath, startScript(path, program.Args, environment), 0o600); err != nil {
		return nil, err
	}
	if err := s.install(ctx, program, scriptPath); err != nil {
		return nil, err
	}
	// A service that is active here was started by someone else, perhaps with an older script.
	if _, err := systemctl(ctx, "restart", unit); err != nil {
		return nil, err
	}
	main, err := systemctl(ctx, "show", "--value", "--property", "MainPID", unit)
	if err != nil {
		return nil, err
	}
	pid, _ := strconv.Atoi(main)
	if started := adopt(pid); started != nil {
		return started, nil
	}
	return nil, errors.New(s.outcome(program.Name, &process{}))
}

// install writes what systemd must know of a program. systemd reads a new file by itself, and a changed one when it is reloaded.
func (s *services) install(ctx context.Context, program Program, scriptPath string) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	units := map[string]string{sliceName: slice, UnitOf(program.Name): service(program, scriptPath, s.tag(program.Name))}
	if program.HasContainers {
		units[podsDropInName] = podsDropIn
	}
	stale := false
	for name, content := range units {
		_, missing := os.Stat(s.unitPath(name))
		changed, err := writeChanged(s.unitPath(name), content, 0o644)
		if err != nil {
			return err
		}
		stale = stale || changed && (missing == nil || name == podsDropInName)
	}
	if stale {
		if _, err := systemctl(ctx, "daemon-reload"); err != nil {
			return err
		}
	}
	if program.ShutdownDelay == 0 {
		return nil
	}
	changed, err := writeChanged(filepath.Join(s.Dir, logindDropInName), logindDropIn(program.ShutdownDelay), 0o644)
	if changed {
		reloadLogind(ctx)
	}
	return err
}

// reloadLogind fails only if logind does not run, and then it reads its files when it starts.
func reloadLogind(ctx context.Context) {
	_, _ = systemctl(ctx, "kill", "--signal", "HUP", "systemd-logind.service")
}

// outcome asks systemd, which is the parent. It may not have seen the end yet.
func (s *services) outcome(name string, ended *process) string {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	answer, _ := systemctl(ctx, "show", "--value", "--property", "ExecMainCode,ExecMainStatus", UnitOf(name))
	var code, status int
	_, _ = fmt.Sscan(answer, &code, &status)
	const exited, killed, dumped = 1, 2, 3
	switch {
	case code == exited && status != 0:
		return fmt.Sprint("exit status ", status)
	case code == killed || code == dumped:
		return fmt.Sprint("signal: ", syscall.Signal(status))
	}
	return ended.outcome()
}

// stopped keeps a program that was ended on purpose out of `systemctl --failed`.
func (s *services) stopped(ctx context.Context, name string) {
	_, _ = systemctl(ctx, "stop", UnitOf(name))
	_, _ = systemctl(ctx, "reset-failed", UnitOf(name))
}

func (s *services) remove(ctx context.Context) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if _, err := os.Stat(s.unitPath(sliceName)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if _, err := systemctl(ctx, "stop", sliceName); err != nil {
		return err
	}
	_, _ = systemctl(ctx, "reset-failed", UnitOf("*"))
	files, _ := filepath.Glob(s.unitPath(UnitOf("*")))
	for _, dropIn := range []string{s.unitPath(podsDropInName), filepath.Join(s.Dir, logindDropInName)} {
		_ = os.Remove(dropIn)
		_ = os.Remove(filepath.Dir(dropIn)) // only if empty
	}
	reloadLogind(ctx)
	// The slice's file goes last: while it is there, something may be left.
	for _, path := range append(files, s.unitPath(sliceName)) {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	_, err := systemctl(ctx, "daemon-reload")
	return err
}

func writeChanged(path, content string, mode fs.FileMode) (changed bool, err error) {
	if old, err := os.ReadFile(path); err == nil && string(old) == content {
		return false, nil
	}
	return true, durable.Write(path, []byte(content), mode)
}

func systemctl(ctx context.Context, args ...string) (string, error) {
	printed, err := command.Output(ctx, "systemctl", args...)
	return strings.TrimSpace(printed), err
}

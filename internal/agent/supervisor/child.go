package supervisor

import (
	"context"
	"os/exec"
	"syscall"
)

// children starts programs as children of the agent, with their output in files. That is for hosts without systemd.
type children struct{ logFiles }

func (c children) start(_ context.Context, program Program, path string, environment []string) (*process, error) {
	log, err := c.open(program.Name)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(path, program.Args...)
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = environment, "/", log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	started := &process{handle: cmd.Process, exited: make(chan struct{})}
	go func() {
		started.status = cmd.Wait()
		close(started.exited)
	}()
	return started, nil
}

func (children) outcome(_ string, ended *process) string { return ended.outcome() }
func (children) stopped(context.Context, string)         {}
func (children) remove(context.Context) error            { return nil }

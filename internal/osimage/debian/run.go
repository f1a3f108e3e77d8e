package debian

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

func command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	// mmdebstrap unmounts what it has mounted when it is interrupted.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = time.Minute
	return cmd
}

func run(ctx context.Context, program string, args ...string) error {
	_, err := output(command(ctx, program, args...))
	return err
}

// output runs a command. Its error quotes the last lines that the command complained with.
func output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	if cmd.Stdout == nil {
		cmd.Stdout = &stdout
	}
	cmd.Stderr = &stderr
	if err := cmd.Run(); err != nil {
		lines := strings.Split(strings.TrimSpace(stderr.String()), "\n")
		return "", fmt.Errorf("%s: %w:\n  %s", cmd.Args[0], err, strings.Join(lines[max(0, len(lines)-15):], "\n  "))
	}
	return stdout.String(), nil
}

// tree is a directory that has a Debian system in it.
type tree string

func (t tree) path(name string) string { return filepath.Join(string(t), name) }

// command runs one of the tree's own programs, which fit its files as the builder's may not.
func (t tree) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := command(ctx, "chroot", append([]string{string(t)}, args...)...)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin", "LC_ALL=C"}
	return cmd
}

func (t tree) run(ctx context.Context, args ...string) error {
	_, err := output(t.command(ctx, args...))
	return err
}

// find returns the paths, as seen from inside, that match the patterns.
func (t tree) find(patterns ...string) (found []string) {
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(t.path(pattern))
		for _, match := range matches {
			found = append(found, strings.TrimPrefix(match, string(t)))
		}
	}
	return found
}

// kernel returns the version of the tree's one kernel.
func (t tree) kernel() (string, error) {
	kernels := t.find("/boot/vmlinuz-*")
	if len(kernels) != 1 {
		return "", fmt.Errorf("the packages have %d kernels, and there must be one; leave other kernels out of --include", len(kernels))
	}
	return strings.TrimPrefix(kernels[0], "/boot/vmlinuz-"), nil
}

// write makes a file and its directories. A script is made executable.
func (t tree) write(name, content string) error {
	mode := os.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	if err := run(context.Background(), "install", "-d", filepath.Dir(t.path(name))); err != nil {
		return err
	}
	if err := os.WriteFile(t.path(name), []byte(content), mode); err != nil {
		return err
	}
	return os.Chmod(t.path(name), mode)
}

// Package e2e tests the muster binary as its users run it, in a network namespace with no way out.
package e2e

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/release"
	"github.com/muster/muster/internal/testenv"
)

// patience bounds every command and every wait. It is generous, since no test is about speed.
var patience = 5 * time.Minute

var (
	musterPath string
	releaseDir = cmp.Or(os.Getenv("MUSTER_RELEASE"), release.DefaultDir)
)

func TestMain(m *testing.M) {
	// Building comes before sealing, because it may need to fetch modules.
	if os.Getenv("MUSTER_BIN") == "" {
		path, _ := filepath.Abs("../bin/muster")
		if output, err := exec.Command("make", "-C", "..", "build").CombinedOutput(); err != nil {
			fmt.Fprintf(os.Stderr, "building muster: %v\n%s", err, output)
			os.Exit(1)
		}
		_ = os.Setenv("MUSTER_BIN", path)
	}
	musterPath = os.Getenv("MUSTER_BIN")
	if inVMs() {
		patience *= 4
	}
	testenv.Main(m)
}

// result is how a command ended.
type result struct {
	command        string
	stdout, stderr string
	status         int
}

func (r result) String() string {
	return fmt.Sprintf("%s: exit status %d\n%s%s", r.command, r.status, r.stdout, r.stderr)
}

// err is nil if the command succeeded.
func (r result) err() error {
	if r.status != 0 {
		return errors.New(r.String())
	}
	return nil
}

// shell runs commands for one test, with a home of their own and none of the caller's settings.
type shell struct {
	t     testing.TB
	env   []string
	stdin string
	// binary stands in for this build of Muster, if it is set.
	binary string
}

func newShell(t testing.TB) shell {
	return shell{t: t, env: []string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin", "HOME=" + t.TempDir(), "MUSTER_RELEASE=" + releaseDir}}
}

// with adds NAME=VALUE variables.
func (s shell) with(variables ...string) shell {
	s.env = slices.Concat(s.env, variables)
	return s
}

// feed gives the next commands this standard input.
func (s shell) feed(stdin string) shell {
	s.stdin = stdin
	return s
}

// command returns a command for the caller to start.
func (s shell) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stdin, cmd.WaitDelay = s.env, strings.NewReader(s.stdin), 5*time.Second
	return cmd
}

// try runs a program to its end. It is safe in any goroutine.
func (s shell) try(program string, args ...string) result {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := s.command(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && cmd.ProcessState.ExitCode() < 0 {
		fmt.Fprintln(&stderr, err)
	}
	return result{filepath.Base(program) + " " + strings.Join(args, " "), stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// must fails the test unless the command succeeded, and returns its trimmed standard output.
func (s shell) must(r result) string {
	s.t.Helper()
	if r.status != 0 {
		s.t.Fatal(r)
	}
	return strings.TrimSpace(r.stdout)
}

func (s shell) ok(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// save writes content to a new private file, and returns its path.
func (s shell) save(content string) string {
	s.t.Helper()
	path := filepath.Join(s.t.TempDir(), "saved")
	s.ok(os.WriteFile(path, []byte(content), 0o600))
	return path
}

// refused fails the test unless the command ended with this status and said all these words on standard error.
func (s shell) refused(r result, status int, words ...string) {
	s.t.Helper()
	if r.status != status {
		s.t.Fatalf("want exit status %d from %s", status, r)
	}
	for _, word := range words {
		if !strings.Contains(r.stderr, word) {
			s.t.Errorf("want %q from %s", word, r)
		}
	}
}

func (s shell) tryMuster(args ...string) result { return s.try(cmp.Or(s.binary, musterPath), args...) }

func (s shell) muster(args ...string) string {
	s.t.Helper()
	return s.must(s.tryMuster(args...))
}

// tryKubectl runs stock kubectl against the shell's KUBECONFIG.
func (s shell) tryKubectl(args ...string) result {
	return s.try(testenv.Tool(s.t, filepath.Join(releaseDir, "kubectl")), args...)
}

func (s shell) kubectl(args ...string) string {
	s.t.Helper()
	return s.must(s.tryKubectl(args...))
}

// eventually waits until check returns nil.
func eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	testenv.Within(t, patience, 250*time.Millisecond, what, check)
}

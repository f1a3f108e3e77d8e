// Package command runs a program of the host to its end, and puts the program's complaint into the error.
package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/muster/muster/internal/text"
)

// Options are what a program gets beside its arguments.
type Options struct {
	Input io.Reader
	// Env is added to the caller's environment.
	Env []string
	// Timeout ends the program, unless it is 0.
	Timeout time.Duration
}

// Output is Options.Output without any options.
func Output(ctx context.Context, program string, args ...string) (string, error) {
	return Options{}.Output(ctx, program, args...)
}

// Output returns what a program has printed, even if it failed. The error is one line that quotes the arguments, so none may be a secret.
// It holds an *exec.ExitError only if the program ended by itself.
func (o Options) Output(ctx context.Context, program string, args ...string) (string, error) {
	if o.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.Timeout)
		defer cancel()
	}
	var printed, complaint strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = o.Input, &printed, &complaint, append(cmd.Environ(), o.Env...)
	err := cmd.Run()
	switch name := filepath.Base(program); {
	case err == nil:
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		err = fmt.Errorf("%s did not answer in time", name)
	case ctx.Err() != nil:
		err = fmt.Errorf("%s was stopped: %w", name, ctx.Err())
	default:
		err = fmt.Errorf("%s: %w", strings.Join(append([]string{name}, args...), " "), err)
		// Some programs complain on standard output.
		if words := strings.Fields(cmp.Or(complaint.String(), printed.String())); len(words) > 0 {
			err = fmt.Errorf("%w: %.500s", err, text.Line(strings.Join(words, " ")))
		}
	}
	return printed.String(), err
}

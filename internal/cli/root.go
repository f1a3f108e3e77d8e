// Package cli holds Muster's commands, and wires the other packages together.
//
// A file's name begins with the noun that its commands act on. The root files make the command line, and the env files
// hold what all commands share. It is one package because verbs such as backup, rotate and scale each serve several nouns.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	installer "github.com/muster/muster/internal/installer/linux"
)

// The exit statuses.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

// usageError is a mistake in the command line that cobra cannot see for itself.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// exitStatus ends a command that has already said what it has to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// Main runs one command line and returns the exit status.
func Main(args []string) int {
	installer.RunIfInit(os.Stderr)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// After the first signal, a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	guardLibraryLogs(os.Stderr)
	return run(ctx, args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr})
}

func run(ctx context.Context, args []string, streams genericiooptions.IOStreams) int {
	env := newEnvironment(streams)
	defer env.errOut.Flush()
	defer env.out.Flush()
	root := newCommandLine(env)
	root.SetArgs(args)
	root.SetIn(streams.In)
	root.SetOut(env.Out)
	root.SetErr(env.ErrOut)
	started := false
	onStart(root, func(cmd *cobra.Command, args []string) {
		// This is what tells wrong usage from failure.
		started = true
		env.prepareOutput(cmd, args)
	})

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	fmt.Fprintf(env.ErrOut, "error: %v%s\n", err, env.suggestion(cmd, err))
	if _, ok := errors.AsType[usageError](err); ok || !started {
		fmt.Fprintf(env.ErrOut, "See '%s --help'.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailed
}

// newCommandLine adds to the commands what is derived from all of them.
func newCommandLine(env *environment) *cobra.Command {
	root := newRoot(env)
	addCompletions(env, root)
	finishHelp(root)
	return root
}

// onStart has every command call start once cobra has accepted its flags and arguments.
func onStart(cmd *cobra.Command, start func(cmd *cobra.Command, args []string)) {
	if runE := cmd.RunE; runE != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			start(cmd, args)
			return runE(cmd, args)
		}
	}
	for _, child := range cmd.Commands() {
		onStart(child, start)
	}
}

// parent returns a command that only holds others. Unlike cobra's default, it refuses an unknown one.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
				return usagef("unknown command %q; did you mean %q?", args[0], similar[0])
			}
			return usagef("unknown command %q", args[0])
		},
	}
	cmd.AddCommand(children...)
	return cmd
}

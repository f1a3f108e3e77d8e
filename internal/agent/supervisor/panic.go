package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"

	"golang.org/x/sync/errgroup"
)

// Panic is a panic that was caught, so that it fails one piece of the agent's work and not the agent.
type Panic struct {
	cause string
	stack []byte
}

func (p *Panic) Error() string {
	return "the agent panicked: " + p.cause + ". That is a fault in Muster; report it with the stack from the agent's log"
}

// Guard returns work's error, or a *Panic.
func Guard(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = &Panic{cause: fmt.Sprintf("%.200v", cause), stack: debug.Stack()}
		}
	}()
	return work()
}

// Contain is Guard, and logs the stack of a *Panic that work causes or returns.
func Contain(log *slog.Logger, step string, work func() error) error {
	err := Guard(work)
	if caught, ok := errors.AsType[*Panic](err); ok {
		log.Error("a step panicked; this is a fault in Muster", "step", step, "error", err, "stack", string(caught.stack))
	}
	return err
}

// Together does several things at once, each under Guard. The first to fail ends the others' context.
func Together(ctx context.Context, all ...func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, work := range all {
		group.Go(func() error { return Guard(func() error { return work(ctx) }) })
	}
	return group.Wait()
}

package podnet

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/muster/muster/internal/command"
)

// converge removes what is there and not wanted, then adds what is wanted and not there.
func converge[T comparable](have, want []T, remove, add func(T) error) error {
	var errs []error
	for _, item := range without(have, want) {
		if err := remove(item); err != nil {
			errs = append(errs, fmt.Errorf("removing %v: %w", item, err))
		}
	}
	for _, item := range without(want, have) {
		if err := add(item); err != nil {
			errs = append(errs, fmt.Errorf("adding %v: %w", item, err))
		}
	}
	if len(errs) > 1 {
		return fmt.Errorf("%w (and %d more)", errs[0], len(errs)-1)
	}
	return errors.Join(errs...)
}

// without returns, once each, the items that are not among others.
func without[T comparable](items, others []T) (rest []T) {
	seen := make(map[T]bool, len(others))
	for _, other := range others {
		seen[other] = true
	}
	for _, item := range items {
		if !seen[item] {
			seen[item] = true
			rest = append(rest, item)
		}
	}
	return rest
}

// dump repeats a listing that the kernel interrupted because a pod came or went meanwhile.
func dump[T any](list func() ([]T, error)) (items []T, err error) {
	for range 10 {
		if items, err = list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return items, err
}

const toolTimeout = 30 * time.Second

// tool is one run of a program of the host.
type tool struct {
	input string
	env   []string
}

func (t tool) run(name string, args ...string) (string, error) {
	return t.runUntil(context.Background(), name, args...)
}

func (t tool) runUntil(ctx context.Context, name string, args ...string) (string, error) {
	return command.Options{Input: strings.NewReader(t.input), Env: t.env, Timeout: toolTimeout}.Output(ctx, name, args...)
}

func installed(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}

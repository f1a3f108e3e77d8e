package cgroup

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// Freeze stops every process in and below the group, and returns once they have stopped.
func (g Group) Freeze(ctx context.Context) error {
	if g[Unified] == "" && g.freezer() == "" {
		return errors.New("this machine has no freezer cgroup")
	}
	return retry(ctx, func() error {
		if err := g.setFrozen("1", "FROZEN"); err != nil {
			return err
		}
		if !g.Frozen() {
			return fmt.Errorf("some processes in cgroup %s do not stop", g[Unified]+g.freezer())
		}
		return nil
	})
}

// Thaw lets the processes run again.
func (g Group) Thaw() error { return g.setFrozen("0", "THAWED") }

// Frozen reports whether all the processes are stopped.
func (g Group) Frozen() bool {
	if dir := g[Unified]; dir != "" {
		return strings.Contains(read(dir, "cgroup.events"), "frozen 1")
	}
	return read(g.freezer(), "freezer.state") == "FROZEN"
}

func (g Group) setFrozen(v2, v1 string) error {
	if dir := g[Unified]; dir != "" {
		return write(dir, "cgroup.freeze", v2)
	}
	return write(g.freezer(), "freezer.state", v1)
}

func (g Group) freezer() string {
	for controllers, dir := range g {
		if has(controllers, "freezer") {
			return dir
		}
	}
	return ""
}

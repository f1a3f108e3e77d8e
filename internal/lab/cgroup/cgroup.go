// Package cgroup holds a lab machine's processes in one group, on cgroup v1 or v2, to freeze or end them together.
package cgroup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"
)

// Root is where hierarchies are mounted.
const Root = "/sys/fs/cgroup"

// Unified stands in for the controllers of cgroup v2's one hierarchy.
const Unified = "unified"

// Group is one cgroup in every hierarchy. It maps a hierarchy's controllers, such as "cpu,cpuacct", to a directory.
type Group map[string]string

// Child returns the group of that name inside g, whether or not it exists.
func (g Group) Child(name string) Group {
	child := Group{}
	for controllers, dir := range g {
		child[controllers] = filepath.Join(dir, name)
	}
	return child
}

// Create makes the group inside its parent.
func (g Group) Create() error {
	for controllers, dir := range g {
		if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		if !has(controllers, "cpuset") {
			continue
		}
		// A new v1 cpuset is empty, and takes no process until it is filled.
		for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
			if err := write(dir, name, read(filepath.Dir(dir), name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Add moves a process into the group.
func (g Group) Add(pid int) error {
	for _, dir := range g {
		if err := write(dir, "cgroup.procs", strconv.Itoa(pid)); err != nil {
			return err
		}
	}
	return nil
}

// Leaf returns where the processes of a delegated group go: on v2, a group has either processes or controlled children.
func (g Group) Leaf() Group {
	if g[Unified] != "" {
		return g.Child("init.scope")
	}
	return g
}

// Destroy kills every process in and below the group, and removes it. A group that is not there is no error.
func (g Group) Destroy(ctx context.Context) error {
	return retry(ctx, func() error {
		for _, dir := range g {
			for _, below := range tree(dir) {
				killAll(below)
			}
		}
		// On v1 a frozen process takes its SIGKILL only once thawed.
		for _, below := range tree(g.freezer()) {
			_ = write(below, "freezer.state", "THAWED")
		}
		for _, dir := range g {
			for _, below := range slices.Backward(tree(dir)) {
				if err := unix.Rmdir(below); err != nil && !errors.Is(err, fs.ErrNotExist) {
					return fmt.Errorf("removing cgroup %s: %w", below, err)
				}
			}
		}
		return nil
	})
}

func killAll(dir string) {
	for field := range strings.FieldsSeq(read(dir, "cgroup.procs")) {
		// A process of another PID namespace is listed as 0, which to kill(2) means the caller's own group.
		if pid, _ := strconv.Atoi(field); pid > 0 {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
}

// tree lists a cgroup and all below it, parents first.
func tree(dir string) (dirs []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs
}

// retry returns the last attempt's error.
func retry(ctx context.Context, attempt func() error) (err error) {
	_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		err = attempt()
		return err == nil, nil
	})
	return err
}

func has(controllers, name string) bool {
	return slices.Contains(strings.Split(controllers, ","), name)
}

func read(dir, name string) string {
	content, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.TrimSpace(string(content))
}

func write(dir, name, value string) error {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}

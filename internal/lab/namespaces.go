package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/term"

	"github.com/muster/muster/internal/lab/fabric"
	"github.com/muster/muster/internal/lab/guest"
	"github.com/muster/muster/internal/lab/process"
)

// namespaces are real machines, VMs among them. All their state is the kernel's, so any process can work them.
type namespaces struct{ *Lab }

func (l *Lab) disk(name string) guest.Disk { return guest.Disk(l.data("machines", name)) }

func (n namespaces) network() fabric.Fabric {
	daemon, _ := n.find(daemonName)
	return n.fabric(daemon)
}

func (n namespaces) state(name string) (State, error) {
	_, on := n.find(name)
	return State{On: on, Paused: on && n.Cgroup.Child(name).Frozen(), Cut: on && n.network().IsCut(name)}, nil
}

func (n namespaces) do(ctx context.Context, action Action, name string) error {
	unlock, err := lock(string(n.disk(name)))
	if err != nil {
		return err
	}
	defer unlock()
	_, on := n.find(name)
	switch {
	case action == Kill:
		return n.powerOff(ctx, name)
	case action == Start && on:
		return nil
	case action == Start:
		return n.powerOn(ctx, name)
	case !on:
		return n.errOff(name)
	case action == Pause:
		return n.Cgroup.Child(name).Freeze(ctx)
	case action == Resume:
		return n.Cgroup.Child(name).Thaw()
	case action == Cut:
		return n.network().Cut(name)
	default:
		return n.network().Heal(name, n.port(name))
	}
}

// powerOff cuts the link first: the kernel closes a dead process's connections, and peers must not hear that.
func (n namespaces) powerOff(ctx context.Context, name string) error {
	network := n.network()
	return errors.Join(network.Cut(name), n.Cgroup.Child(name).Destroy(ctx), network.Unplug(name), network.Unplug(fabric.ServiceLink(name)))
}

func (n namespaces) powerOn(ctx context.Context, name string) error {
	// A machine whose init died by itself has left its cgroup and its link.
	if err := n.powerOff(ctx, name); err != nil {
		return err
	}
	if n.isVM(name) {
		return n.powerOnVM(name)
	}
	if n.isBare(name) {
		return n.powerOnBare(name)
	}
	group := n.Cgroup.Child(name)
	orders := guest.Orders{Disk: n.disk(name), Hierarchies: slices.Sorted(maps.Keys(group))}
	return process.Launch(n.child(name, guest.Namespaces, "lab", "internal", "boot"), orders, func(first process.Process) error {
		if err := errors.Join(group.Create(), group.Add(first.PID)); err != nil {
			return err
		}
		return n.network().Plug(name, n.port(name), first.PID)
	})
}

// Exec replaces this process with a command on a machine.
func (l *Lab) Exec(name string, command []string) error {
	if _, err := l.number(name); err != nil {
		return err
	}
	if l.Simulate {
		return errors.New("the machines of a simulated lab run no commands. Make a lab without --simulate")
	}
	first, on := l.find(name)
	group := l.Cgroup.Child(name)
	if !on {
		return fmt.Errorf("cannot run a command on %s: %w", name, l.errOff(name))
	}
	if group.Frozen() {
		return fmt.Errorf("cannot run a command on %[1]s: it is paused. Run `muster lab resume %[1]s --dir %[2]s`", name, l.Dir)
	}
	nsenter, err := exec.LookPath("nsenter")
	if err != nil {
		return err
	}
	args := append([]string{"nsenter", "--target", strconv.Itoa(first.PID), "--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup", "--"}, command...)
	if l.isVM(name) || l.isBare(name) {
		args = l.sshTo(name, term.IsTerminal(syscall.Stdin) && term.IsTerminal(syscall.Stdout), command...)
	} else {
		group = group.Leaf()
	}
	// The command ends with the machine.
	if err := group.Add(os.Getpid()); err != nil {
		return err
	}
	return syscall.Exec(nsenter, args, []string{"PATH=" + process.Path, "HOME=/root", "TERM=" + os.Getenv("TERM")})
}

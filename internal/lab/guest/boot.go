package guest

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/lab/cgroup"
	"github.com/muster/muster/internal/lab/process"
)

// Namespaces are those that a machine's first process must be started with.
const Namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWPID | unix.CLONE_NEWNET

// Orders tell a machine's first process what to boot.
type Orders struct {
	Disk Disk
	// Hierarchies are the keys of the machine's cgroup.Group.
	Hierarchies []string
}

// Boot is a machine's first process. It makes the disk its root and becomes Init.
func Boot() error {
	if os.Getpid() != 1 {
		return errors.New("only `muster lab up` starts this command")
	}
	orders, err := process.Accept[Orders]()
	if err != nil {
		return err
	}
	// The cgroup namespace can only be made now that the launcher has moved the process to its cgroup.
	// It belongs to this thread, until exec makes the thread the whole process.
	runtime.LockOSThread()
	if err := boot(orders); err != nil {
		return process.Answer(err)
	}
	return process.Answer(unix.Exec(labBinary, []string{"muster", "lab", "internal", "init"}, os.Environ()))
}

func boot(orders Orders) error {
	unix.Umask(0o022)
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return fmt.Errorf("making a cgroup namespace: %w", err)
	}
	m := &mounter{disk: orders.Disk}
	m.root()
	m.kernel()
	m.cgroups(orders.Hierarchies)
	m.pivot()
	if m.err != nil {
		return m.err
	}
	if orders.Hierarchies[0] == cgroup.Unified {
		own := cgroup.Group{cgroup.Unified: cgroup.Root}
		if err := errors.Join(own.Leaf().Create(), own.Leaf().Add(1), own.Delegate()); err != nil {
			return err
		}
	}
	hostname, err := os.ReadFile("/etc/hostname")
	if err != nil {
		return err
	}
	return unix.Sethostname([]byte(strings.TrimSpace(string(hostname))))
}

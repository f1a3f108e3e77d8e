package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/lab/fabric"
	"github.com/muster/muster/internal/lab/process"
)

func (l *Lab) fabric(daemon process.Process) fabric.Fabric {
	return fabric.Fabric{Layout: l.Layout, PID: daemon.PID}
}

func (l *Lab) startDaemon() error {
	if err := l.makeData(); err != nil {
		return err
	}
	if l.Simulate {
		return process.Launch(l.child(daemonName, 0, "lab", "internal", "daemon"), l.Dir, func(process.Process) error { return nil })
	}
	if err := errors.Join(l.Cgroup.Create(), l.Cgroup.Delegate()); err != nil {
		return fmt.Errorf("making the lab's cgroup: %w", err)
	}
	err := process.Launch(l.child(daemonName, unix.CLONE_NEWNET, "lab", "internal", "daemon"), l.Dir, func(daemon process.Process) error {
		return l.fabric(daemon).Build(l.NAT)
	})
	if err == nil && l.NAT {
		err = l.Masquerade()
	}
	if err != nil {
		return fmt.Errorf("making the lab's network: %w", err)
	}
	return nil
}

// Daemon is the process that stays with a lab and serves its BMCs. It holds a real lab's network, and runs all
// the agents of a simulated one.
func Daemon(ctx context.Context, simulator Simulator) error {
	dir, err := process.Accept[string]()
	if err != nil {
		return err
	}
	unix.CloseOnExec(3) // the pipe of process.Answer
	lab, err := Open(dir)
	if err != nil {
		return process.Answer(err)
	}
	var machines machines = namespaces{lab}
	if lab.Simulate {
		if machines, err = lab.serveFleet(simulator); err != nil {
			return process.Answer(err)
		}
	}
	if err := process.Answer(lab.serveBMCs(machines)); err != nil {
		return err
	}
	if !lab.Simulate {
		go lab.serveReboots(ctx, machines)
		if lab.HasBGP() {
			go lab.serveBGP(ctx)
		}
		for _, name := range numbered("b", lab.Bare) {
			go lab.supplyBare(ctx, name)
		}
	}
	go lab.followKubeconfig()
	go lab.profileOnSignal()
	lab.awaitRemoval(ctx)
	// Without the directory or the daemon the lab is of no use, and `lab down` might not find its machines.
	ctx = context.WithoutCancel(ctx)
	if !lab.Simulate {
		return lab.Cgroup.Destroy(ctx)
	}
	for _, name := range lab.servers() {
		err = errors.Join(err, machines.do(ctx, Kill, name))
	}
	return err
}

func (l *Lab) serveReboots(ctx context.Context, machines machines) {
	for range time.Tick(500 * time.Millisecond) {
		for number := 1; number <= l.Hosts; number++ {
			if name := l.hostName(number); l.disk(name).TakeRebootWish() {
				if err := errors.Join(machines.do(ctx, Kill, name), machines.do(ctx, Start, name)); err != nil {
					log.Printf("rebooting %s: %v", name, err)
				}
			}
		}
	}
}

func (l *Lab) awaitRemoval(ctx context.Context) {
	_ = wait.PollUntilContextCancel(ctx, 2*time.Second, false, func(context.Context) (bool, error) {
		_, err := os.Stat(filepath.Join(l.Dir, recordName))
		return errors.Is(err, fs.ErrNotExist), nil
	})
}

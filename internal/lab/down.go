package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Down ends and removes all that the lab made, and nothing else. It can be cut off and run again.
func (l *Lab) Down(ctx context.Context) error {
	// The daemon goes first, or a BMC could switch a host back on.
	if daemon, running := l.find(daemonName); running {
		if !l.Simulate {
			_ = l.fabric(daemon).Detach() // else the link goes with its namespace, a little later
		}
		if err := daemon.Kill(ctx); err != nil {
			return err
		}
	}
	if l.Simulate {
		if err := l.killServers(ctx); err != nil {
			return err
		}
	}
	if err := l.Cgroup.Destroy(ctx); err != nil {
		return err
	}
	if !l.Simulate && l.uplinkGoes() && l.NAT {
		if err := l.Unmasquerade(); err != nil {
			return err
		}
	}
	// The record goes last: while it is there, Down can be run again.
	for _, path := range []string{l.Kubeconfig(), l.data(), filepath.Join(l.Dir, recordName)} {
		if err := os.RemoveAll(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("removing the lab's files: %w", err)
		}
	}
	if l.MadeDir {
		_ = os.Remove(l.Dir) // it stays if the user has put files in it
	}
	return nil
}

// killServers ends the plain processes that are a simulated lab's servers.
func (l *Lab) killServers(ctx context.Context) (err error) {
	for _, name := range l.servers() {
		if server, running := l.find(name); running {
			err = errors.Join(err, server.Kill(ctx))
		}
	}
	return err
}

// uplinkGoes waits for the lab's link to vanish. One that stays is a new lab's, which took the subnet after a crash.
func (l *Lab) uplinkGoes() bool {
	return wait.PollUntilContextTimeout(context.Background(), 50*time.Millisecond, 3*time.Second, true, func(context.Context) (bool, error) {
		_, err := net.InterfaceByName(l.Uplink())
		return err != nil, nil
	}) == nil
}

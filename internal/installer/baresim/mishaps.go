package baresim

import (
	"context"
	"sync"

	"github.com/muster/muster/internal/protocol"
)

// mishaps are what a test has in store for a machine. The machine's lock covers them.
type mishaps struct {
	kexecHangs bool
	traps      map[protocol.InstallStep]func(context.Context)
}

// SetKexecHangs decides whether a system that is entered by kexec never comes up.
func (m *Machine) SetKexecHangs(hangs bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.kexecHangs = hangs
}

// ChangeDisk has change set what a disk Holds, or whether it FailsToErase or is Hidden.
func (m *Machine) ChangeDisk(serial string, change func(*Disk)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range m.disks {
		if m.disks[i].Serial == serial {
			change(&m.disks[i])
		}
	}
}

// CutPowerAt has the power fail the next time that the installer is in the middle of a step. The channel is closed then. The machine stays off.
func (m *Machine) CutPowerAt(step protocol.InstallStep) <-chan struct{} {
	return m.trap(step, func(context.Context) { m.cutPower() })
}

// HoldAt stops the installer the next time that it is in the middle of a step, until release is called or the power is cut. It goes on reporting.
func (m *Machine) HoldAt(step protocol.InstallStep) (reached <-chan struct{}, release func()) {
	released := make(chan struct{})
	reached = m.trap(step, func(ctx context.Context) {
		select {
		case <-released:
		case <-ctx.Done():
		}
	})
	return reached, sync.OnceFunc(func() { close(released) })
}

func (m *Machine) trap(step protocol.InstallStep, spring func(context.Context)) <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.traps == nil {
		m.traps = map[protocol.InstallStep]func(context.Context){}
	}
	reached := make(chan struct{})
	m.traps[step] = func(ctx context.Context) {
		close(reached)
		spring(ctx)
	}
	return reached
}

func (m *Machine) reach(ctx context.Context, step protocol.InstallStep) {
	m.mu.Lock()
	trap := m.traps[step]
	delete(m.traps, step)
	m.mu.Unlock()
	if trap != nil {
		trap(ctx)
	}
}

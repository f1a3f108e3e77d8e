package baresim

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/installer"
	"github.com/muster/muster/internal/protocol"
)

// IsOn implements bmcsim.Power.
func (m *Machine) IsOn() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.cut != nil
}

// PowerOn implements bmcsim.Power.
func (m *Machine) PowerOn() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.cut != nil {
		return nil
	}
	ctx, cut := context.WithCancel(context.Background())
	last, ended := m.ended, make(chan struct{})
	m.cut, m.ended = cut, ended
	device := m.beginBoot()
	go func() {
		defer close(ended)
		<-last
		defer m.config.Host.PowerOff()
		for config := m.findInstaller(ctx, device); config != nil; config = m.findInstaller(ctx, device) {
			if !m.install(ctx, *config) {
				break
			}
			m.mu.Lock()
			device = m.beginBoot()
			m.mu.Unlock()
		}
		m.runSystem(ctx)
	}()
	return nil
}

// PowerOff implements bmcsim.Power. It returns once nothing runs.
func (m *Machine) PowerOff() error {
	<-m.cutPower()
	return nil
}

func (m *Machine) cutPower() (ended <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.cut != nil {
		m.cut()
		m.cut = nil
	}
	return m.ended
}

// install reports whether the installer has rebooted the machine.
func (m *Machine) install(ctx context.Context, config protocol.InstallerConfig) bool {
	inside := &installerMachine{Machine: m}
	err := installer.Run(ctx, installer.Config{InstallerConfig: config, Machine: inside, Log: m.config.Log, Poll: m.config.Poll, Dial: m.config.Dial})
	if err != nil || inside.hangs {
		<-ctx.Done()
	}
	return ctx.Err() == nil && !inside.loaded
}

func (m *Machine) runSystem(ctx context.Context) {
	disk, found := m.systemDisk()
	if !found || disk.Image == BrokenImage || ctx.Err() != nil {
		return
	}
	order := disk.system
	m.config.Host.SetInstallOrder(order.ID)
	m.config.RunAgent(ctx, agent.Config{
		Servers: order.Servers, Token: order.JoinToken, Name: order.Host, DataDir: m.config.DataDir,
		OS: m.config.Host, Crowded: m.config.Crowded, Dial: m.config.Dial, Log: m.config.Log,
	})
}

func keepAgent(ctx context.Context, config agent.Config) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := agent.Run(ctx, config); ctx.Err() == nil {
			config.Log.Warn("the agent ended", "error", err)
		}
	}, time.Second)
}

package managertest

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/membership"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/testenv"
)

const keyFile = "encryption.key"

// Manager is one manager of a Site.
type Manager struct {
	// Client calls this manager as an administrator.
	*client.Client
	Name, Address, Dir string
	// Backend is the manager's own connection to the store, to be cut or frozen. For First it is the Site's.
	Backend *memkv.Backend
	// Configure, if set, has the last word on what the manager starts with.
	Configure func(*manager.Config)
	// Displaced is set once the manager has stopped for a newer one.
	Displaced atomic.Bool

	site *Site
	stop func()
	boot manager.BootOptions
	// insides is set while the manager runs.
	insides atomic.Pointer[manager.Insides]
}

// NewManager returns a manager that has never run. Its data directory has only the site's key.
func (s *Site) NewManager(name string) *Manager {
	s.T.Helper()
	m := &Manager{Name: name, Address: "127.0.0.1:0", Dir: s.T.TempDir(), Backend: s.Backend, site: s, stop: func() {}, boot: s.bootOptions()}
	if s.First != nil {
		m.Backend = s.Backend.Client()
		key, err := os.ReadFile(filepath.Join(s.First.Dir, keyFile))
		s.Must(err)
		s.Must(os.WriteFile(filepath.Join(m.Dir, keyFile), key, 0o600))
	}
	s.managers = append(s.managers, m)
	s.cleanUp(m.Stop)
	return m
}

// AddManager starts another manager, and returns once it serves.
func (s *Site) AddManager(name string) *Manager {
	s.T.Helper()
	m := s.NewManager(name)
	m.Start()
	return m
}

// Start returns once the manager serves.
func (m *Manager) Start() {
	s := m.site
	s.T.Helper()
	dir, err := manager.OpenDataDir(m.Dir)
	s.Must(err)
	listener, err := net.Listen("tcp", m.Address)
	s.Must(err)
	m.Address = listener.Addr().String()
	m.Backend.Heal()
	config := manager.Config{
		Name: m.Name, Dir: dir, Backend: m.Backend, Listener: listener, Advertise: m.Address, Heartbeat: heartbeat, Log: s.log(m.Name), Boot: m.boot,
		Observe: func(in manager.Insides) { m.insides.Store(&in) },
	}
	if m.Configure != nil {
		m.Configure(&config)
	}
	m.stop = testenv.Background(func(ctx context.Context) {
		defer dir.Close()
		defer m.insides.Store(nil)
		err := manager.Run(ctx, config)
		if m.Displaced.Store(errors.Is(err, membership.ErrDisplaced)); err != nil && ctx.Err() == nil && !m.Displaced.Load() {
			s.T.Errorf("manager %s stopped: %v", config.Name, err)
		}
	})
	s.Eventually(m.Name+" serves", func() error {
		if m.Client, err = client.FromKubeconfig(dir.Kubeconfig()); err == nil {
			_, err = m.Check(s.T.Context())
		}
		if err == nil && m.insides.Load() == nil {
			err = errors.New("its controllers have not started")
		}
		return err
	})
}

// Stop stops the manager cleanly.
func (m *Manager) Stop() { m.stop() }

// Kill stops the manager without a word to the store, and ends its lease.
func (m *Manager) Kill() {
	m.Backend.Cut()
	m.Stop()
}

// Edit runs a transaction in First's store.
func (s *Site) Edit(change func(*store.Tx) error) {
	s.T.Helper()
	s.Must(s.First.insides.Load().Records.Update(s.T.Context(), change))
}

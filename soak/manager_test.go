//go:build linux

package soak

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/rpc"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/manager/kv"
)

// managerServer is one manager, through all of its processes. One that ends by itself is started again, as systemd would.
type managerServer struct {
	managerSettings
	*client.Client
	site  *site
	place place
	// program is the release's test program, until the manager is upgraded. mu covers it.
	program string
	// before and after, if set, are called around each commit with the paths that it writes. The manager waits for them.
	before, after atomic.Pointer[func(paths []string)]

	mu sync.Mutex
	// running is nil while the manager is killed.
	running *Tap
}

// Tap is one process of a manager, and takes its calls.
type Tap struct {
	server  *managerServer
	process *os.Process
	reader  *rpc.Client
	ended   chan struct{}
	// paths are those of the last commit offered.
	paths atomic.Pointer[[]string]
}

func socketPair() (near, far *os.File) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		panic(err)
	}
	return os.NewFile(uintptr(pair[0]), "near"), os.NewFile(uintptr(pair[1]), "far")
}

// Start does not wait for the manager to serve.
func (m *managerServer) Start() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.running == nil {
		m.spawn()
	}
}

func (m *managerServer) spawn() {
	settings, _ := json.Marshal(m.managerSettings)
	calls, farCalls := socketPair()
	reads, farReads := socketPair()
	defer farCalls.Close()
	defer farReads.Close()
	log := m.site.logFile(m.Name + ".log")
	defer log.Close()
	cmd := exec.Command(cmp.Or(m.program, "/proc/self/exe"))
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = []string{managerVariable + "=" + string(settings)}, log, log, []*os.File{farCalls, farReads}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Gid: m.place.group}}
	if err := cmd.Start(); err != nil {
		m.site.t.Errorf("starting %s: %v", m.Name, err)
		return
	}
	tap := &Tap{server: m, process: cmd.Process, reader: rpc.NewClient(reads), ended: make(chan struct{})}
	m.running = tap
	go serve(tap, calls)
	go func() {
		_ = cmd.Wait()
		_ = tap.reader.Close()
		if cmd.ProcessState.ExitCode() > 1 {
			m.site.t.Errorf("%s crashed; see its log", m.Name)
		}
		close(tap.ended)
		time.Sleep(20 * time.Millisecond) // as an init system pauses before a restart
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.running == tap {
			m.site.judge.Note("%s ended by itself, and is started again", m.Name)
			m.spawn()
		}
	}()
}

func (m *managerServer) Kill() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.running != nil {
		_ = m.running.process.Kill()
		<-m.running.ended
		m.running = nil
	}
}

func (m *managerServer) tap() *Tap {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.running
}

func (m *managerServer) signal(signal syscall.Signal) {
	if tap := m.tap(); tap != nil {
		_ = tap.process.Signal(signal)
	}
}

func (m *managerServer) Freeze() { m.signal(syscall.SIGSTOP) }
func (m *managerServer) Thaw()   { m.signal(syscall.SIGCONT) }

// setClock reports whether the manager's process took the time. The next process has the true one.
func (m *managerServer) setClock(ahead time.Duration) bool {
	tap := m.tap()
	return tap != nil && tap.reader.Call("Reader.SetClock", ahead, nil) == nil
}

// read returns the store's keys that start with prefix.
func (m *managerServer) read(prefix string) ([]kv.Entry, error) {
	tap, entries := m.tap(), new([]kv.Entry)
	if tap == nil {
		return nil, errors.New(m.Name + " is down")
	}
	select {
	case call := <-tap.reader.Go("Reader.List", prefix, entries, nil).Done:
		return *entries, call.Error
	case <-time.After(time.Second):
		return nil, errors.New(m.Name + " does not answer")
	}
}

func (t *Tap) Loaded(_ bool, _ *bool) error {
	t.server.site.judge.Loaded(t.process.Pid)
	return nil
}

func (t *Tap) Offer(entry []byte, fate *Fate) error {
	s := t.server.site
	paths := s.judge.Offered(t.process.Pid, t.server.Name, entry)
	t.paths.Store(&paths)
	if trap := t.server.before.Load(); trap != nil {
		(*trap)(paths)
	}
	select {
	case *fate = <-s.fates:
	default:
	}
	return nil
}

func (t *Tap) Confirm(entry []byte, _ *bool) error {
	s := t.server.site
	s.judge.Confirmed(entry)
	if trap := t.server.after.Load(); trap != nil {
		(*trap)(*t.paths.Load())
	}
	s.lastWriter.Store(t.server)
	select {
	case s.written <- struct{}{}:
	default:
	}
	return nil
}

package guest

import (
	"context"
	"log"
	"net"
	"net/rpc"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/lab/process"
)

const (
	initSocket   = "/run/lab/init.sock"
	restartDelay = time.Second
	stopTimeout  = 10 * time.Second
)

// Init is a booted machine's process 1. It keeps the enabled units running and reaps orphans, until it is killed.
func Init() error {
	syscall.CloseOnExec(3) // the pipe of process.Answer
	// Any signal that Go does not hand over would end the process, and the machine with it.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGCHLD, syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)

	listener, err := net.Listen("unix", initSocket)
	if err != nil {
		return process.Answer(err)
	}
	services := &Services{wanted: map[string]bool{}, pids: map[string]int{}}
	server := rpc.NewServer()
	if err := server.Register(services); err != nil {
		return process.Answer(err)
	}
	go server.Accept(listener)
	enabled, _ := os.ReadDir(enabledDir)
	for _, unit := range enabled {
		if err := services.Start(unit.Name(), new(int)); err != nil {
			log.Printf("starting %s: %v", unit.Name(), err)
		}
	}
	_ = process.Answer(nil)
	for range signals {
		services.reap()
	}
	return nil
}

// Services are a machine's units. The exported methods are what Systemctl calls; each answers with the main process's ID.
type Services struct {
	mu     sync.Mutex
	wanted map[string]bool
	pids   map[string]int
}

// Start starts a unit unless it runs.
func (s *Services) Start(unit string, pid *int) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pids[unit] == 0 {
		s.pids[unit], err = startUnit(unit)
	}
	s.wanted[unit], *pid = err == nil, s.pids[unit]
	return err
}

// Stop ends a unit's main process and waits for it.
func (s *Services) Stop(unit string, pid *int) error {
	signal, deadline := syscall.SIGTERM, time.Now().Add(stopTimeout)
	return wait.PollUntilContextCancel(context.Background(), 20*time.Millisecond, true, func(context.Context) (bool, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.wanted[unit], *pid = false, s.pids[unit]; *pid != 0 {
			_ = syscall.Kill(*pid, signal)
		}
		if signal = 0; time.Now().After(deadline) {
			signal = syscall.SIGKILL
		}
		return *pid == 0, nil
	})
}

// Show answers 0 for a unit that does not run.
func (s *Services) Show(unit string, pid *int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	*pid = s.pids[unit]
	return nil
}

func (s *Services) reap() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		ended, _ := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		if ended <= 0 {
			return
		}
		for unit, pid := range s.pids {
			if pid == ended {
				delete(s.pids, unit)
				s.restartLater(unit)
			}
		}
	}
}

func (s *Services) restartLater(unit string) {
	time.AfterFunc(restartDelay, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.wanted[unit] || s.pids[unit] != 0 {
			return
		}
		var err error
		if s.pids[unit], err = startUnit(unit); err != nil {
			log.Printf("restarting %s: %v", unit, err)
			s.restartLater(unit)
		}
	})
}

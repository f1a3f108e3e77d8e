package manager_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
)

type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

func dialOnly(reachable string) dialer {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != reachable {
			return nil, errors.New("no route to host")
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
}

// startAt starts a machine whose agent is told of one manager.
func startAt(s *managertest.Site, name string, m *managertest.Manager) *managertest.Machine {
	machine := s.NewMachine(name)
	machine.Config.Servers = []string{m.Address}
	machine.Start()
	m.AwaitLink(name)
	s.AwaitHost(name, "is connected", managertest.IsConnected)
	return machine
}

func awaitLearned(s *managertest.Site, machine *managertest.Machine, m *managertest.Manager) {
	s.Eventually("the agent has saved the address of "+m.Name, func() error {
		saved, err := os.ReadFile(filepath.Join(machine.Config.DataDir, "managers.json"))
		if !strings.Contains(string(saved), m.Address) {
			return errors.Join(err, fmt.Errorf("it has %s", saved))
		}
		return nil
	})
}

func eventsOf(s *managertest.Site, reason string) (about []string) {
	for event := range record.Events.All(s.Records()) {
		if event.Reason == reason {
			about = append(about, fmt.Sprint(event.InvolvedObject.Name, "×", event.Count))
		}
	}
	return about
}

func wantNoSilence(t *testing.T, s *managertest.Site) {
	t.Helper()
	if silent := eventsOf(s, "Silent"); len(silent) > 0 {
		t.Errorf("judged silent: %v", silent)
	}
}

func isSilent(host *api.Host) bool { return !managertest.IsConnected(host) }

func TestAgentsOfOneClusterMayBeAtDifferentManagers(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	m2, m3 := s.AddManager("m2"), s.AddManager("m3")
	startAt(s, "h1", m2)
	h2 := startAt(s, "h2", m3)
	s.CreateCluster("shop", 1, 1)
	s.AwaitReason("shop", api.ReasonReady)
	_, err := s.CheckHost(t.Context(), "h2")
	s.Must(err)
	_, err = m2.HostLogs(t.Context(), "h2", "kubelet", 1)
	wantError(t, err, "a simulated host runs no programs")

	h2.Kill()
	s.AwaitHost("h2", "is silent", isSilent)
	_, err = m2.CheckHost(t.Context(), "h2")
	wantError(t, err, "has no agent connected")
}

func TestOnlyHostsThatDiedWithTheirManagerAreJudgedSilent(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	m2 := s.AddManager("m2")
	survivor, victim := startAt(s, "h1", m2), startAt(s, "h2", m2)
	awaitLearned(s, survivor, s.First)
	m2.Backend.Freeze()
	victim.Kill()
	m2.Kill()
	s.First.AwaitLink("h1")
	s.AwaitHost("h2", "is silent", isSilent)
	if silent := eventsOf(s, "Silent"); len(silent) != 1 || silent[0] != "h2×1" {
		t.Errorf("judged silent: %v", silent)
	}
}

func TestAgentRemembersManagersAcrossItsRestart(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machine := startAt(s, "h1", s.First)
	m2 := s.AddManager("m2")
	awaitLearned(s, machine, m2)
	machine.StopAgent()
	s.First.Kill()
	machine.Start()
	m2.AwaitLink("h1")
}

func TestManagerThatIsCutOffSendsItsAgentsAway(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	m2 := s.AddManager("m2")
	awaitLearned(s, startAt(s, "h1", m2), s.First)
	m2.Backend.Cut()
	s.First.AwaitLink("h1")
	m2.Backend.Heal()
	s.AwaitMembers("m1*:0 m2:0")
	s.First.Stop()
	m2.AwaitLink("h1")
	wantNoSilence(t, s)
}

func TestAgentLeavesAFrontDoorAndDoesNotWaitForAFrozenServer(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	m2 := s.AddManager("m2")
	var waitedOut atomic.Bool
	machine := s.NewMachine("h1")
	machine.Config.Servers = []string{"frozen.test:1", "door.test:1"}
	machine.Config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		switch address {
		case "frozen.test:1":
			if <-ctx.Done(); errors.Is(ctx.Err(), context.DeadlineExceeded) {
				waitedOut.Store(true)
			}
			return nil, ctx.Err()
		case "door.test:1":
			return dialOnly(s.Address)(ctx, network, s.Address)
		}
		return dialOnly(m2.Address)(ctx, network, address)
	}
	machine.Start()
	if m2.AwaitLink("h1"); waitedOut.Load() {
		t.Error("the agent tried no other server until the frozen one had timed out")
	}
}

func TestCloneIsRefusedByAnotherManager(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	m2 := s.AddManager("m2")
	original := startAt(s, "h1", s.First)
	awaitLearned(s, original, m2)
	clone := s.NewMachine("h1")
	copyDisk(s, original, clone)
	clone.Config.Dial = dialOnly(m2.Address)
	clone.Start()
	s.Eventually("the clone is refused", func() error {
		if len(eventsOf(s, "CloneRefused")) == 0 {
			return errors.New("there is no such event")
		}
		return nil
	})
}

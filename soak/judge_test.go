//go:build linux

package soak

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/testenv"
)

// patience bounds every wait. It is generous, since nothing here is about speed.
const patience = 2 * time.Minute

// followLog gives the checker the store's log, through whichever manager has last shown that it reaches the store.
func (s *site) followLog(ctx context.Context) {
	const slots = 1024
	for failures := 0; ctx.Err() == nil; {
		through := s.lastWriter.Load()
		if through == nil {
			through = s.managers[failures%len(s.managers)]
		}
		entries, err := through.read(fmt.Sprintf("log/%04d", (s.judge.Commits()+1)%slots))
		if err != nil {
			failures++
			s.lastWriter.CompareAndSwap(through, nil)
		} else if len(entries) > 0 && s.judge.Logged(entries[0].Value) {
			continue
		}
		select {
		case <-s.written:
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// obeyRules ends the test if a rule has been broken.
func (s *site) obeyRules() {
	s.t.Helper()
	violations := s.judge.Violations()
	for _, violation := range violations[:min(len(violations), 10)] {
		s.t.Error(violation)
	}
	if s.t.Failed() {
		s.t.FailNow()
	}
}

// await waits until nothing is open.
func (s *site) await(what string, open func() []string) {
	s.t.Helper()
	testenv.Within(s.t, s.patience, 100*time.Millisecond, what, func() error {
		left := open()
		if s.obeyRules(); len(left) > 0 {
			return errors.New("\n" + strings.Join(left, "\n"))
		}
		return nil
	})
}

// insist repeats a call until it works.
func (s *site) insist(what string, call func(context.Context) error) {
	s.t.Helper()
	s.await(what, func() []string {
		ctx, cancel := context.WithTimeout(s.t.Context(), 10*time.Second)
		defer cancel()
		if err := call(ctx); err != nil {
			return []string{err.Error()}
		}
		return nil
	})
}

// settle waits until the site matches its specs, and has then written nothing for a while. That is real time, and no barrier
// would do: it is there to catch the writes that timers cause in the managers' processes.
// It switches on the hosts that a repair has switched off, as an operator would, gives up the data that changes wait for,
// and clears the hosts that refusals name.
func (s *site) settle(quiet time.Duration) {
	s.t.Helper()
	s.judge.Note("settling")
	commits, since := s.judge.Commits(), time.Now()
	s.await("the site converges and its writes stop (rule 5)", func() []string {
		for _, m := range s.machines {
			if !m.isBetweenBoots() {
				m.boot()
			}
		}
		if s.isBare {
			s.retryInstalls()
		}
		if s.hasFleet {
			s.mendFleet()
		}
		s.giveUpAllData()
		s.clearAsAdvised()
		open := s.judge.Unsettled()
		if now := s.judge.Commits(); now != commits || len(open) > 0 {
			commits, since = now, time.Now()
		}
		if time.Since(since) < quiet {
			return append(open, fmt.Sprint("the last commit is ", commits))
		}
		if leases, err := s.managers[0].read("members/"); len(leases) != len(s.managers) {
			return []string{fmt.Sprintf("there are %d leases: %v", len(leases), err)}
		}
		return open
	})
}

func (s *site) running() (hosts []string) {
	for _, m := range s.machines {
		if m.Running() != "" {
			hosts = append(hosts, m.config.Name)
		}
	}
	return hosts
}

// blackOut has every host boot while no manager runs.
func (s *site) blackOut() {
	s.judge.Note("every manager is killed, and every host loses power")
	for _, m := range s.managers {
		m.Kill()
	}
	before := s.running()
	for _, m := range s.machines {
		m.kill(true)
		m.boot()
	}
	// The judge names the hosts that do not come back in time.
	_ = wait.PollUntilContextTimeout(s.t.Context(), 20*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		return len(s.running()) >= len(before), nil
	})
	s.judge.Unaided(before, s.running())
	for _, m := range s.managers {
		m.Start()
	}
}

type deleter interface {
	DeleteCollection(context.Context, metav1.DeleteOptions, metav1.ListOptions) error
}

// clear deletes all that tenants have made, and checks that nothing of it is left.
func (s *site) clear(quiet time.Duration) {
	s.t.Helper()
	first := s.managers[0]
	s.await("nothing has leaked", func() []string {
		ctx, cancel := context.WithTimeout(s.t.Context(), 10*time.Second)
		defer cancel()
		for _, tenant := range append([]string{fleetTenant}, tenants...) {
			for _, resource := range []deleter{first.Clusters(tenant), first.Apps(tenant), first.Snapshots(tenant)} {
				if err := resource.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
					return []string{err.Error()}
				}
			}
		}
		if s.isBare {
			s.retryInstalls()
		}
		return append(s.judge.Leaks(), s.running()...)
	})
	s.settle(quiet)
	s.insist("the store is read at the end of its log", func(context.Context) error {
		entries, err := first.read("state/")
		if err != nil {
			return err
		}
		stored := map[string][]byte{}
		for _, entry := range entries {
			if path, isRecord := strings.CutPrefix(entry.Key, "state/records/"); isRecord {
				stored[path] = entry.Value
			} else if !strings.Contains(string(entry.Value), fmt.Sprintf(`"commit":%d,`, s.judge.Commits())) {
				return fmt.Errorf("its head is %s", entry.Value)
			}
		}
		s.judge.Finish(stored)
		return nil
	})
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}

package lab

import (
	"context"
	"fmt"
	"net"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
)

// patience is how long a lab may make no progress before it gives up.
func (l *Lab) patience() time.Duration {
	if l.VMs > 0 && !l.Simulate {
		return 15 * time.Minute
	}
	return 2 * time.Minute
}

// blocker is what a wait is still for: how many things, and why the first of them.
type blocker struct {
	count   int
	machine string
	cause   error
}

// await polls until check returns nil, and gives up when the count has not fallen for a while.
func (s *site) await(ctx context.Context, check func(context.Context) *blocker) error {
	var blocked *blocker
	least, since, began := 0, time.Now(), time.Now()
	// Listing a large fleet is work that would slow its hosts down, so a slow check is followed by a long pause.
	pause := wait.DelayFunc(func() time.Duration { return min(max(100*time.Millisecond, 2*time.Since(began)), 3*time.Second) })
	_ = pause.Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		began = time.Now()
		if blocked = check(ctx); blocked != nil && (least == 0 || blocked.count < least) {
			least, since = blocked.count, time.Now()
		}
		return blocked == nil || time.Since(since) > s.patience(), nil
	})
	if blocked != nil {
		return fmt.Errorf("gave up waiting for %s: %w%s", blocked.machine, blocked.cause, s.lastWords(blocked.machine))
	}
	return nil
}

func (s *site) awaitHosts(ctx context.Context) error {
	if s.SSH {
		return s.await(ctx, s.silentSSH)
	}
	return s.await(ctx, s.unreadyHosts)
}

func (s *site) silentSSH(context.Context) *blocker {
	for number := 1; number <= s.Hosts; number++ {
		conn, err := net.DialTimeout("tcp", net.JoinHostPort(s.Host(number).IPv4.Addr().String(), "22"), 2*time.Second)
		if err != nil {
			return &blocker{s.Hosts - number + 1, s.hostName(number), err}
		}
		_ = conn.Close()
	}
	return nil
}

func (s *site) unreadyHosts(ctx context.Context) (blocked *blocker) {
	hosts, err := s.manager.Hosts().List(ctx, metav1.ListOptions{})
	if err != nil {
		return &blocker{s.AllHosts(), firstManager, err}
	}
	for _, host := range hosts.Items {
		if s.isBare(host.Name) {
			continue
		}
		status := host.Status
		connected := meta.IsStatusConditionTrue(status.Conditions, api.HostConnected)
		if status.Phase == api.HostAvailable && connected && status.CachedRelease == s.version {
			continue
		}
		if blocked == nil {
			// Hosts that have yet to join count too, or each that joins would look like a step back.
			blocked = &blocker{s.AllHosts() - len(hosts.Items), host.Name, fmt.Errorf("it is %s (connected: %t, release held: %q)", status.Phase, connected, status.CachedRelease)}
		}
		blocked.count++
	}
	return blocked
}

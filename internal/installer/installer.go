package installer

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/muster/muster/internal/protocol"
)

// Config is what an installer runs with.
type Config struct {
	protocol.InstallerConfig
	Machine Machine
	Log     *slog.Logger
	// Secret names this boot to the managers; by default a new one.
	Secret string
	// LogTail returns the end of the log, which goes with a failure. It may be nil.
	LogTail func() string
	// Poll is the time between reports; by default 3 s.
	Poll time.Duration
	// Dial replaces the network, for simulations.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// factsEvery is how often an installer that waits for its first order looks at the machine again. Switches send LLDP every 30 s.
const factsEvery = 40 * time.Second

type installer struct {
	Config
	managers *managers
	// sending keeps the reports in order.
	sending  sync.Mutex
	clockSet bool

	mu     sync.Mutex
	report protocol.InstallerReport
}

// Run carries out the orders that managers give, until ctx ends. On a simulated machine it also returns once that has left the installer.
func Run(ctx context.Context, config Config) error {
	if config.Poll == 0 {
		config.Poll = 3 * time.Second
	}
	facts, err := config.Machine.Facts(ctx)
	if err != nil {
		return err
	}
	secret := cmp.Or(config.Secret, rand.Text())
	i := &installer{Config: config, managers: newManagers(config, secret)}
	defer i.managers.close()
	i.report = protocol.InstallerReport{Secret: secret, Token: config.Token, MAC: config.MAC, Facts: &facts, Uplink: config.Uplink}
	i.Log.Info("waiting for an order", "managers", config.Servers)
	for last, factsRead := "", time.Now(); ; {
		if last == "" && time.Since(factsRead) > factsEvery {
			if later, err := i.Machine.Facts(ctx); err == nil {
				i.note(func(r *protocol.InstallerReport) { r.Facts = &later })
			}
			factsRead = time.Now()
		}
		order, err := i.await(ctx)
		if err != nil {
			return err
		}
		if order != nil && order.ID != last {
			if last = order.ID; i.attend(ctx, *order) {
				return nil
			}
		}
		if err := i.pause(ctx); err != nil {
			return err
		}
	}
}

// attend carries out an order, and stops if that is withdrawn. It reports whether the machine has left the installer.
func (i *installer) attend(ctx context.Context, order protocol.InstallOrder) bool {
	i.note(func(r *protocol.InstallerReport) {
		*r = protocol.InstallerReport{Secret: r.Secret, Token: r.Token, MAC: r.MAC, Order: order.ID}
	})
	i.Log.Info("taking an order", "host", order.Host, "erase", order.Erase, "keepData", order.KeepData)
	j := &job{installer: i, order: order}
	work, stop := context.WithCancelCause(ctx)
	var reporting sync.WaitGroup
	reporting.Go(func() {
		for i.pause(work) == nil {
			if standing, err := i.send(work); err == nil && (standing == nil || standing.ID != order.ID) {
				stop(errWithdrawn)
			}
		}
	})
	err := j.run(work)
	stop(nil)
	reporting.Wait()
	if err == nil {
		err = j.leave(ctx)
	}
	if err == nil {
		return true
	}
	i.Log.Error("the order has ended", "error", err)
	i.note(func(r *protocol.InstallerReport) {
		if r.Failure = err.Error(); i.LogTail != nil {
			r.Log = i.LogTail()
		}
	})
	return false
}

func (i *installer) note(change func(*protocol.InstallerReport)) {
	i.mu.Lock()
	defer i.mu.Unlock()
	change(&i.report)
}

// await sends the report until a manager answers, and returns the order that stands.
func (i *installer) await(ctx context.Context) (*protocol.InstallOrder, error) {
	for said := ""; ; {
		order, err := i.send(ctx)
		if err == nil {
			return order, nil
		}
		if err.Error() != said && ctx.Err() == nil {
			said = err.Error()
			i.Log.Warn("no answer from a manager; trying again", "error", err)
		}
		if err := i.pause(ctx); err != nil {
			return nil, err
		}
	}
}

func (i *installer) send(ctx context.Context) (*protocol.InstallOrder, error) {
	i.sending.Lock()
	defer i.sending.Unlock()
	i.mu.Lock()
	report := i.report
	i.mu.Unlock()
	plan, err := i.managers.post(ctx, report)
	if err != nil {
		return nil, err
	}
	if !i.clockSet {
		if err := i.Machine.SetClock(plan.Now); err != nil {
			i.Log.Warn("cannot set the clock", "error", err)
		}
		i.clockSet = true
	}
	return plan.Order, nil
}

func (i *installer) pause(ctx context.Context) error {
	select {
	case <-time.After(i.Poll):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

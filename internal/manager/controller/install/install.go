// Package install takes hosts through their orders to be erased or installed. It owns an order's attempts and their deadlines,
// and the power orders that they need. Package installers stores what installers say, and package host ends an order.
package install

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// mostAttempts bounds how often one order power-cycles a machine into the installer.
const mostAttempts = 5

// Reconciler is keyed by host name.
type Reconciler struct {
	Store *store.Store
	// BootTimeout is how long a machine may take from power-on to a running system. The other deadlines follow from it.
	BootTimeout time.Duration
	// Began is when this manager took the work over. No installer is blamed for a time in which it may have had nobody to report to.
	Began time.Time
}

// Declare implements controller.Reconciler.
func (r *Reconciler) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "installs", Workers: 16,
		Held: func(view store.View, host string) bool { return record.Frozen(view) || record.IsUnverified(view, host) },
		Reads: []controller.Input{
			controller.SameKey(record.Installs.Kind, record.Powers.Kind),
			controller.Consults(record.Hosts.Kind, record.Allocations.Kind, record.Images.Kind, record.SiteConfigs.Kind),
		},
		Owns: []*store.Kind{record.Installs.Kind, record.Powers.Kind, record.Tokens.Kind, record.Identities.Kind, record.Hosts.Kind},
	}
}

// Reconcile implements controller.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, name string, queue controller.Queue) error {
	if !record.Installs.Get(r.Store.Snapshot(), name).IsUnderWay() {
		return nil
	}
	// Deadlines, and all that an order may wait for, are found by polling.
	queue.AddAfter(name, r.BootTimeout/120)
	return r.Store.Decide(ctx, func(tx *store.Tx) error {
		before, host := record.Installs.Get(tx, name), record.Hosts.Get(tx, name)
		if !before.IsUnderWay() || host == nil {
			return nil
		}
		s := &step{Reconciler: r, tx: tx, host: host, install: record.EditInstall(tx, name)}
		if err := s.take(); err != nil || reflect.DeepEqual(before, s.install) {
			return err
		}
		return record.Installs.Put(tx, s.install)
	})
}

// step is one look at an order that is under way.
type step struct {
	*Reconciler
	tx      *store.Tx
	host    *api.Host
	install *record.Install
}

func (s *step) attempt() *record.Attempt { return &s.install.Order.Attempt }

func (s *step) take() error {
	if order := s.install.Order; order.Claim != "" {
		if _, claim := record.HolderOf(s.tx, s.host.Name); claim == nil || claim.UID != order.Claim {
			s.outliveClaim(claim != nil)
			return nil
		}
	}
	switch s.attempt().Stage {
	case record.StageOrdered:
		return s.begin()
	case record.StageStopping:
		return s.awaitOff()
	case record.StageStarting:
		return s.awaitOn()
	case record.StageBooting:
		return s.awaitInstaller()
	case record.StageRunning:
		return s.watchInstaller()
	default:
		return s.awaitSystem()
	}
}

// outliveClaim deals with a reinstall whose claim has ended without an erase taking its place. The host has been wiped, and holds nothing to keep.
func (s *step) outliveClaim(claimedAgain bool) {
	order := *s.install.Order
	if order.Attempts == 0 || claimedAgain {
		s.install.Replace(s.tx, nil)
		return
	}
	s.install.Replace(s.tx, &record.InstallOrder{Image: order.Image, Cause: order.Cause, Attempt: record.NewAttempt()})
}

func (s *step) enter(stage record.InstallStage) {
	attempt := s.attempt()
	attempt.Stage, attempt.Since, attempt.Waiting = stage, time.Now(), ""
	if stage == record.StageBooting {
		attempt.Until = attempt.Since.Add(s.BootTimeout)
	}
}

// isOverdue reports whether some time has passed since an instant, and since this manager began to watch.
func (s *step) isOverdue(since time.Time, allowed time.Duration) bool {
	return min(time.Since(since).Abs(), time.Since(s.Began)) > allowed
}

// retry begins a new attempt, in which whoever had the last one counts for nothing.
func (s *step) retry(why string) error {
	order := *s.install.Order
	if s.install.Installer = ""; order.Attempts >= mostAttempts || s.host.Spec.BMC == nil {
		return s.fail("%s. When that is mended, have an administrator run `%s`", why, s.install.Again())
	}
	order.Attempt = record.NewAttempt()
	s.install.Replace(s.tx, &order)
	s.install.DropNewIdentity(s.tx)
	return record.AddEvent(s.tx, "Host", s.host, record.Event{Warning: true, Reason: "InstallRetried", Message: why + "; starting again"})
}

func (s *step) fail(format string, args ...any) error {
	return cmp.Or(record.EndBoot(s.tx, s.host), s.install.Fail(s.tx, s.host, fmt.Sprintf(format, args...)))
}

// Package power talks to hosts' BMCs. It owns Host.status.power, the BMCReady condition and the Power records.
//
// Every command is first an order in the store, with a deadline. Each host's BMC is served by a goroutine
// of its own, so a slow or dead one holds up no other.
package power

import (
	"context"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

const (
	// A connected host is known to be on, so its poll only checks the BMC.
	pollConnected = 10 * time.Minute
	pollSilent    = time.Minute
	// BMCs lock an account after a few wrong passwords. A changed Secret is tried at once.
	pollRefused    = time.Hour
	retryRefused   = time.Minute
	firstRetry     = 2 * time.Second
	readTimeout    = 30 * time.Second
	orderLifetime  = record.PowerOrderLifetime
	storeRetry     = time.Second
	mostOpenOrders = 16
	// agentsHeadStart is how long a connected host may take to begin on a claim before its BMC is asked whether it is on.
	agentsHeadStart = 5 * time.Second
)

// Reconciler is keyed by host name. One worker is enough, as Reconcile never waits for a BMC.
type Reconciler struct {
	store *store.Store
	// users are the hosts that refer to each Secret. Only the inputs touch it.
	users map[string]sets.Set[string]

	mu    sync.Mutex
	lines map[string]*line
}

// New returns a Reconciler over the records.
func New(records *store.Store) *Reconciler {
	return &Reconciler{store: records, users: map[string]sets.Set[string]{}, lines: map[string]*line{}}
}

// Declare implements controller.Reconciler. A restore drops all orders, and an operator's later ones are carried out.
func (r *Reconciler) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "power", Held: controller.Never,
		Reads: []controller.Input{
			controller.SameKey(record.Powers.Kind),
			controller.On(record.Hosts, r.noticeHost),
			controller.Keys(func(_ store.View, change store.Change) []string { return r.users[change.Key].UnsortedList() }, record.Secrets.Kind),
			controller.Keys(r.noticeRestore, record.Restores.Kind, record.UnverifiedHosts.Kind),
			controller.Consults(record.Allocations.Kind, record.Installs.Kind),
		},
		Owns: []*store.Kind{record.Powers.Kind, record.Hosts.Kind},
	}
}

// noticeHost queues a host when its BMC, claim or connection changes.
func (r *Reconciler) noticeHost(c controller.Change[*api.Host]) {
	if before, after := watched(c.Before), watched(c.After); before == after || reflect.DeepEqual(before, after) {
		return
	}
	for _, key := range secretKeys(c.Before) {
		if r.users[key].Delete(c.Key).Len() == 0 {
			delete(r.users, key)
		}
	}
	for _, key := range secretKeys(c.After) {
		if r.users[key] == nil {
			r.users[key] = sets.New[string]()
		}
		r.users[key].Insert(c.Key)
	}
	c.Add(c.Key)
}

// noticeRestore returns the hosts whose powering on for a claim may have waited.
func (r *Reconciler) noticeRestore(_ store.View, change store.Change) (hosts []string) {
	if change.Kind == record.UnverifiedHosts.Kind {
		return []string{change.Key}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.lines))
}

type hostView struct {
	bmc                 *api.BMC
	claim               string
	connected, reported bool
}

func watched(host *api.Host) (view hostView) {
	if host == nil {
		return view
	}
	view.bmc, view.reported = host.Spec.BMC, meta.FindStatusCondition(host.Status.Conditions, api.HostBMCReady) != nil
	if view.bmc != nil {
		view.claim, view.connected = claimOf(host), record.IsConnected(host)
	}
	return view
}

func claimOf(host *api.Host) string {
	if host.Status.Phase != api.HostClaimed || host.Status.Claim == nil {
		return ""
	}
	return host.Status.Claim.UID
}

// Reconcile starts the host's next step, or has it looked at again when the one under way has ended.
func (r *Reconciler) Reconcile(ctx context.Context, name string, queue controller.Queue) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	l := r.lines[name]
	if l == nil {
		l = &line{store: r.store, name: name}
		// After a restart, the reads of a whole site are spread out.
		if host := record.Hosts.Get(r.store.Snapshot(), name); host != nil && meta.IsStatusConditionTrue(host.Status.Conditions, api.HostBMCReady) {
			period := pollSilent
			if record.IsConnected(host) {
				period = pollConnected
			}
			l.firstPoll = time.Now().Add(rand.N(period))
		}
		r.lines[name] = l
	}
	if l.busy {
		l.again = true
		return nil
	}
	l.busy, l.again = true, false
	go func() {
		next, gone := pollSilent, false
		_ = controller.Contain(ctx, func() error { next, gone = l.step(ctx); return nil })
		r.mu.Lock()
		defer r.mu.Unlock()
		switch l.busy = false; {
		case l.again:
			queue.Add(name)
		case gone:
			delete(r.lines, name)
		default:
			queue.AddAfter(name, next)
		}
	}()
	return nil
}

// Package steward does a cluster's inside work from one of its control-plane hosts, so that a manager needs no route
// into a tenant's network: role bindings, Node objects, drains, manifests, Apps, load balancers, add-ons, kube-dns and requests for certificates.
// It reports the cluster as it finds it. Every step is repeatable, so two stewards during a handover do no harm.
package steward

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/muster/muster/internal/agent/supervisor"
	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/kubewatch"
	"github.com/muster/muster/internal/protocol"
)

const (
	fieldManager = writes.FieldManager
	// patience is how long the API or a step may fail before the steward says so.
	patience       = 10 * time.Second
	requestTimeout = 10 * time.Second
	steadyInterval = 5 * time.Second
)

// Steward has the watches, which go on from one plan to the next.
type Steward struct {
	config *rest.Config
	client kubernetes.Interface
	// watches is nil while the API is away: one that fails backs off for up to half a minute, and is stale until then.
	watches *watches
	// signing keeps the requests for certificates within what a manager takes.
	signing *rate.Limiter
	// haste divides the times that it waits.
	haste time.Duration
}

// steward is the work on one plan.
type steward struct {
	*watches
	node   *protocol.Node
	config *rest.Config
	client kubernetes.Interface
	writes *writes.Pacer
	apps   apps

	signer  Signer
	signing *rate.Limiter
	haste   time.Duration

	manifestsHaveDNS func() bool
	fenceDropped     atomic.Bool
	// firstLease is the version of the controller managers' lease that a drain saw first.
	firstLease string
	// overrides are the drains that have run out of time. They stay in the report, since their Nodes soon leave it.
	overrides []protocol.Override
}

// New takes over config. It does not call the API yet.
func New(config *rest.Config) (*Steward, error) {
	config.QPS, config.UserAgent = -1, "muster-steward"
	config.WarningHandler = rest.NewWarningWriter(io.Discard, rest.WarningWriterOptions{})
	typed := rest.CopyConfig(config)
	typed.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(typed)
	return &Steward{config: config, client: client, signing: rate.NewLimiter(protocol.RequestsPerSecond, protocol.RequestsAtOnce/2)}, err
}

// Close ends the watches.
func (s *Steward) Close() {
	if s.watches != nil {
		s.watches.stop()
		s.watches = nil
	}
}

// Follow carries out a plan until ctx ends.
func (s *Steward) Follow(ctx context.Context, node *protocol.Node, signer Signer, report func(protocol.ClusterReport)) error {
	if node.Steward.Orders.Restored {
		// What it knows may be of the cluster that the restore has replaced.
		s.Close()
	}
	work := &steward{node: node, config: s.config, client: s.client, signer: signer, signing: s.signing, haste: s.haste}
	work.manifestsHaveDNS = sync.OnceValue(func() bool { return haveDNS(node.Steward.Manifests, node.Network.KubeDNSAddress().String()) })
	for {
		down := outage{since: time.Now()}
		if wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			unready := work.checkReady(ctx)
			if unready != nil && ctx.Err() == nil {
				s.Close()
				if time.Since(down.since) > patience {
					report(protocol.ClusterReport{Plan: node.Digest, Volumes: &protocol.VolumesReport{}, Problem: down.explain(node.Self.Name, unready, time.Now())})
				}
			}
			return unready == nil, nil
		}) != nil {
			return nil
		}
		if s.watches == nil {
			s.watches = startWatches(s.client)
		}
		work.watches = s.watches
		err := supervisor.Together(ctx, work.keepApps, work.keepAddOns, work.keepInventory, func(ctx context.Context) error { return work.keepPassing(ctx, report) })
		if !errors.Is(err, errUnready) {
			return err
		}
	}
}

var errUnready = errors.New("the API is not ready")

// keepPassing makes a pass whenever the cluster has changed, for as long as its API is ready.
func (s *steward) keepPassing(ctx context.Context, report func(protocol.ClusterReport)) error {
	ctx, cancel := context.WithCancel(ctx)
	s.writes = writes.NewPacer(ctx, s.client, s.changed.Raise)
	defer s.writes.Wait()
	defer cancel()
	for lastSettled := time.Now(); ; {
		delay := min(100*time.Millisecond+time.Since(lastSettled)/20, s.scaled(steadyInterval))
		found := &findings{}
		seen, whole := s.pass(ctx, found)
		if ctx.Err() != nil {
			return nil
		}
		if bug, is := errors.AsType[*supervisor.Panic](errors.Join(found.failures...)); is {
			return bug
		}
		if seen.Settled {
			lastSettled, delay = time.Now(), s.scaled(steadyInterval)
		}
		seen.Problem, seen.Broken = s.failing.tell(found.failures, s.scaled(patience)), s.broken.tell(found.breakages, s.scaled(patience))
		if whole || seen.Problem != "" {
			report(seen)
		}
		select {
		case <-s.changed:
		case <-time.After(delay):
		case <-ctx.Done():
			return nil
		}
		if s.checkReady(ctx) != nil {
			return errUnready
		}
	}
}

func (s *steward) checkReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return s.client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
}

// pass takes every step that is due, and waits for no write. whole is false if the report lacks a part that could not be read.
func (s *steward) pass(ctx context.Context, found *findings) (report protocol.ClusterReport, whole bool) {
	ctx, cancel := context.WithTimeout(ctx, 6*requestTimeout)
	defer cancel()
	report = protocol.ClusterReport{Plan: s.node.Digest, Volumes: &protocol.VolumesReport{}}
	if !s.hasListed(ctx, found, "nodes", s.nodes) {
		return report, false
	}
	granted := s.hasListed(ctx, found, "clusterroles,clusterrolebindings", s.roles, s.roleBindings) && s.ensureRoles(found)
	report.Nodes = s.ensureNodes(ctx, found)
	s.dropRestoredFence(found)
	s.applyManifests(found)
	if s.hasListed(ctx, found, "services,daemonsets", s.services, s.relays) {
		s.ensureDNS(found)
		s.checkHealth(ctx, found)
	}
	if s.hasListed(ctx, found, "certificatesigningrequests", s.requests) {
		s.answerRequests(found)
	}
	hasAccount, usableErr := s.checkUsable(ctx)
	s.usable = s.usable || hasAccount && granted
	var appsErr error
	report.Apps, appsErr = s.apps.pass(ctx, s)
	balancersErr := s.balancers.pass(ctx, s, found, &report)
	report.Metrics, report.Ingress = s.addOns.reports(s.node.Steward.AddOns)
	found.failed(s.provideVolumes(ctx))
	tied, countErr := s.countVolumes(ctx, s.node.Steward.Orders.Recount)
	report.Volumes, report.Overrides = &protocol.VolumesReport{Current: countErr == nil, Hosts: tied}, slices.Clone(s.overrides)
	report.Manifests, report.Load = s.inventoryReport(), s.surveyLoad(ctx, report.Volumes)
	unread := []error{usableErr, appsErr, balancersErr, countErr}
	for _, err := range slices.Concat(unread, s.writes.EndPass()) {
		found.failed(err)
	}
	report.Serving, report.Usable, report.Settled = true, s.usable, s.usable && !found.unsettled
	return report, errors.Join(unread...) == nil
}

// hasListed waits for a first listing, but only in the first moments: a tenant can switch a whole API off.
func (s *steward) hasListed(ctx context.Context, found *findings, resources string, informers ...cache.SharedIndexInformer) bool {
	ctx, cancel := context.WithDeadline(ctx, s.began.Add(requestTimeout))
	defer cancel()
	if kubewatch.AwaitListed(ctx, informers...); !slices.ContainsFunc(informers, func(i cache.SharedIndexInformer) bool { return !i.HasSynced() }) {
		return true
	}
	found.failed(fmt.Errorf("the cluster's %s cannot be listed. `kubectl get %[1]s -A` says why", resources))
	return false
}

// scaled returns a time that the steward is to wait.
func (s *steward) scaled(d time.Duration) time.Duration { return d / max(s.haste, 1) }

// Package steward does a cluster's inside work from one of its control-plane hosts, so that a manager needs no route
// into a tenant's network: role bindings, Node objects, drains, manifests and Apps. It reports the cluster as it finds it.
// Every step is repeatable, so two stewards during a handover do no harm.
package steward

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/internal/agent/supervisor"
	"github.com/muster/muster/internal/agent/trust"
	"github.com/muster/muster/internal/kubewatch"
	"github.com/muster/muster/internal/protocol"
)

const (
	fieldManager = "muster"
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
}

// steward is the work on one plan.
type steward struct {
	*watches
	node   *protocol.Node
	config *rest.Config
	client kubernetes.Interface
	apps   apps

	// rolesAt is when the roles were last put in place, and usable is set once pods can be made.
	rolesAt      time.Time
	usable       bool
	fenceDropped bool
	// firstLease is the version of the controller managers' lease that a drain saw first.
	firstLease string
	// overrides are the drains that have run out of time. They stay in the report, since their Nodes soon leave it.
	overrides []protocol.Override
}

// New fails only if it cannot read the kubeconfig.
func New(kubeconfig string) (*Steward, error) {
	config, err := trust.LoadKubeconfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS, config.UserAgent = -1, "muster-steward"
	config.WarningHandler = rest.NewWarningWriter(io.Discard, rest.WarningWriterOptions{})
	typed := rest.CopyConfig(config)
	typed.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(typed)
	return &Steward{config: config, client: client}, err
}

// Close ends the watches.
func (s *Steward) Close() {
	if s.watches != nil {
		s.watches.stop()
		s.watches = nil
	}
}

// Follow carries out a plan until ctx ends.
func (s *Steward) Follow(ctx context.Context, node *protocol.Node, report func(protocol.ClusterReport)) error {
	if node.Steward.Orders.Restored {
		// What it knows may be of the cluster that the restore has replaced.
		s.Close()
	}
	work := &steward{node: node, config: s.config, client: s.client}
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
		err := supervisor.Together(ctx, work.keepApps, func(ctx context.Context) error { return work.keepPassing(ctx, report) })
		if !errors.Is(err, errUnready) {
			return err
		}
	}
}

var errUnready = errors.New("the API is not ready")

// keepPassing makes a pass whenever the cluster has changed, for as long as its API is ready.
func (s *steward) keepPassing(ctx context.Context, report func(protocol.ClusterReport)) error {
	for lastFine := time.Now(); ; {
		delay := min(100*time.Millisecond+time.Since(lastFine)/20, steadyInterval)
		seen, err := s.pass(ctx)
		if err == nil && seen.Settled {
			lastFine, delay = time.Now(), steadyInterval
		} else if err != nil && time.Since(lastFine) > patience {
			seen.Problem = err.Error()
		}
		if seen.Serving && ctx.Err() == nil && (err == nil || seen.Problem != "") {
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

// pass takes every step that is due. One that fails holds up no other.
func (s *steward) pass(ctx context.Context) (protocol.ClusterReport, error) {
	ctx, cancel := context.WithTimeout(ctx, 6*requestTimeout)
	defer cancel()
	report := protocol.ClusterReport{Plan: s.node.Digest}
	rolesErr := errors.Join(s.ensureRoles(ctx), s.dropRestoredFence(ctx))
	if !kubewatch.AwaitListed(ctx, s.nodes) {
		return report, errors.New("the cluster's Nodes cannot be listed")
	}
	var nodesErr error
	report.Nodes, report.Settled, nodesErr = s.ensureNodes(ctx)
	manifestsErr := s.applyManifests(ctx)
	usableErr := s.checkUsable(ctx)
	var appsErr, balancersErr error
	report.Apps, appsErr = s.apps.pass(ctx, s)
	report.Balanced, balancersErr = s.balancers.pass(ctx, s)
	volumesErr := s.provideVolumes(ctx)
	tied, countErr := s.countVolumes(ctx, s.node.Steward.Orders.Recount)
	report.Volumes, report.Overrides = &protocol.VolumesReport{Current: countErr == nil, Hosts: tied}, slices.Clone(s.overrides)
	err := cmp.Or(rolesErr, nodesErr, manifestsErr, usableErr, appsErr, balancersErr, volumesErr, countErr)
	report.Serving, report.Usable = true, s.usable && !s.rolesAt.IsZero()
	report.Settled = report.Settled && report.Usable && err == nil
	return report, err
}

// checkUsable waits for the account without which the API refuses every pod. It also shows that a controller manager leads.
func (s *steward) checkUsable(ctx context.Context) error {
	if s.usable {
		return nil
	}
	_, err := s.client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
	s.usable = err == nil
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

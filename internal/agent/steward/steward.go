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
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/internal/agent/access"
	"github.com/muster/muster/internal/agent/volumes"
	"github.com/muster/muster/internal/protocol"
)

const (
	fieldManager = "muster"
	// patience is how long the API or a step may fail before the steward says so.
	patience       = 10 * time.Second
	requestTimeout = 10 * time.Second
	steadyInterval = 5 * time.Second
)

type steward struct {
	node      *protocol.Node
	config    *rest.Config
	client    kubernetes.Interface
	nodes     *nodeWatch
	apps      apps
	balancers balancers
	volumes   *volumes.Provisioner

	// rolesAt is when the roles were last put in place, and usable is set once pods can be made.
	rolesAt time.Time
	usable  bool
	// applied counts the manifests that are in place.
	applied      int
	fenceDropped bool
	// firstLease is the version of the controller managers' lease that a drain saw first.
	firstLease string
	// overrides are the drains that have run out of time. They stay in the report, since their Nodes soon leave it.
	overrides []protocol.Override
}

// Run works until ctx ends. It fails only if it cannot read the kubeconfig.
func Run(ctx context.Context, kubeconfig string, node *protocol.Node, report func(protocol.ClusterReport)) error {
	config, err := access.Load(kubeconfig)
	if err != nil {
		return err
	}
	config.QPS, config.UserAgent = -1, "muster-steward"
	config.WarningHandler = rest.NewWarningWriter(io.Discard, rest.WarningWriterOptions{})
	typed := rest.CopyConfig(config)
	typed.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(typed)
	if err != nil {
		return err
	}
	s := &steward{node: node, config: config, client: client, nodes: newNodeWatch(client)}
	s.volumes = volumes.NewProvisioner(client, s.nodes.signal)

	var running sync.WaitGroup
	defer running.Wait()
	// Started only once the API answers: a watch that fails first backs off for seconds.
	watch := sync.OnceFunc(func() {
		running.Go(func() { s.nodes.run(ctx) })
		running.Go(func() { s.apps.watch(ctx, s) })
		running.Go(func() { s.balancers.watch(ctx, s) })
		running.Go(func() { s.volumes.Watch(ctx) })
	})
	began := time.Now()
	lastFine, down := began, outage{since: began}
	for ctx.Err() == nil {
		delay := min(100*time.Millisecond+time.Since(lastFine)/20, steadyInterval)
		if unready := s.checkReady(ctx); unready == nil {
			down = outage{since: time.Now()}
			watch()
			seen, err := s.pass(ctx)
			if err == nil && seen.Settled {
				lastFine, delay = time.Now(), steadyInterval
			} else if err != nil && time.Since(lastFine) > patience {
				seen.Problem = err.Error()
			}
			if seen.Serving && ctx.Err() == nil && (err == nil || seen.Problem != "") {
				report(seen)
			}
		} else if lastFine = time.Now(); time.Since(down.since) > patience && ctx.Err() == nil {
			delay = time.Second
			report(protocol.ClusterReport{Plan: node.Digest, Volumes: &protocol.VolumesReport{}, Problem: down.explain(node.Self.Name, unready, time.Now())})
		}
		select {
		case <-s.nodes.changed:
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}
	return nil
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
	if !s.nodes.await(ctx) {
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

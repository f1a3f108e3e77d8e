package steward

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/gateway/tenant"
	"github.com/muster/muster/internal/kubewatch"
	"github.com/muster/muster/internal/protocol"
)

// balancers gives LoadBalancer Services ports of the cluster's front, or the addresses that a manager has claimed for them.
// A Service's status is the only record of its ports, and the gateways forward what it says.
type balancers struct {
	mu sync.Mutex
	// written are the Services whose status has been written since the watch last showed them, by the version that it showed.
	written map[string]*corev1.Service
}

// pass reports the ports that Services hold, and the addresses that they want.
func (b *balancers) pass(ctx context.Context, s *steward, found *findings, report *protocol.ClusterReport) error {
	if s.node.Front == nil {
		return nil
	}
	listing, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if !kubewatch.AwaitListed(listing, s.services) {
		return errors.New("the cluster's Services cannot be listed")
	}
	services := slices.DeleteFunc(kubewatch.List[corev1.Service](s.services), func(service *corev1.Service) bool { return !tenant.IsBalanced(service) })
	b.mu.Lock()
	written := map[string]*corev1.Service{}
	for i, service := range services {
		if newer := b.written[versionOf(service)]; newer != nil {
			services[i], written[versionOf(service)] = newer, newer
		}
	}
	b.written = written
	b.mu.Unlock()
	grants := grantAll(services, s.node, time.Now())
	for _, g := range grants {
		report.Balanced = append(report.Balanced, g.granted...)
		b.record(s, g, found)
	}
	report.Wishes = wishesOf(grants)
	return nil
}

func versionOf(service *corev1.Service) string { return string(service.UID) + service.ResourceVersion }

// record writes a grant into its Service's status. The event comes first, since a status that is right is never looked at again.
func (b *balancers) record(s *steward, g grant, found *findings) {
	service := g.service.DeepCopy()
	event := g.writeTo(&service.Status, s.node)
	reason, message := g.verdict(s.node)
	if equality.Semantic.DeepEqual(service.Status, g.service.Status) {
		return
	}
	found.failed(s.writes.Do(writes.Write{
		Kind: "Service status", What: "writing the status of Service " + nameOf(service), Version: fmt.Sprint(service.UID, g.addresses, g.granted, g.answer.Addresses, reason, message), Object: service,
		Truce: "If another load balancer is to serve it, make the Service again with a spec.loadBalancerClass. Otherwise stop that controller",
		Do: func(ctx context.Context) error {
			if err := s.takeOffice(ctx); err != nil {
				return err
			}
			if event != nil {
				telling, cancel := context.WithTimeout(ctx, time.Second)
				defer cancel()
				// A namespace that is being deleted, or whose quota is spent, takes no events. The condition says the same.
				_, _ = s.client.CoreV1().Events(service.Namespace).Create(telling, event, metav1.CreateOptions{})
			}
			updated, err := s.client.CoreV1().Services(service.Namespace).UpdateStatus(ctx, service, metav1.UpdateOptions{FieldManager: fieldManager})
			if err == nil {
				b.mu.Lock()
				defer b.mu.Unlock()
				b.written[versionOf(g.service)] = updated
			}
			return err
		},
	}))
}

package steward

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsinformers "k8s.io/client-go/informers/apps/v1"
	certificatesinformers "k8s.io/client-go/informers/certificates/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	rbacinformers "k8s.io/client-go/informers/rbac/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/muster/muster/internal/agent/volumes"
	"github.com/muster/muster/internal/kubewatch"
	"github.com/muster/muster/internal/protocol"
)

// watches are what the steward knows of its cluster, for as long as the API keeps answering.
type watches struct {
	nodes, services, roles, roleBindings, requests, relays cache.SharedIndexInformer

	volumes *volumes.Provisioner
	// ofApps is started by the first plan that has an App.
	ofApps func() *appWatch
	ofLoad func() *loadWatch
	// changed asks for a pass.
	changed kubewatch.Signal
	began   time.Time
	stop    func()

	balancers balancers
	addOns    addOns
	// inventory is how the template's add-ons were found last.
	inventory atomic.Pointer[inventoryReport]
	// applied are the manifests that are in place, in order.
	applied atomic.Pointer[[]protocol.Manifest]
	// usable is set once pods can be made, and hadDNS while Muster's Service is there or has been deleted.
	usable, hadDNS         bool
	controllers, scheduler *leader
	// unmarked are the Nodes to drain that have yet to take the mark drainStarted, and since when.
	unmarked map[string]time.Time
	// draining has when each marked Node's drain began, by the clock that cannot be set.
	draining map[string]time.Time

	failing, broken, withoutAccount, withoutAPIService, withoutDNS, withoutRelays lasting
}

func startWatches(client kubernetes.Interface) *watches {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	watch := func(informer cache.SharedIndexInformer, changed func()) {
		kubewatch.OnChange(informer, changed)
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	w := &watches{
		nodes: coreinformers.NewNodeInformer(client, 0, nil), services: coreinformers.NewServiceInformer(client, metav1.NamespaceAll, 0, nil),
		roles: rbacinformers.NewClusterRoleInformer(client, 0, nil), roleBindings: rbacinformers.NewClusterRoleBindingInformer(client, 0, nil),
		requests: certificatesinformers.NewCertificateSigningRequestInformer(client, 0, nil),
		relays: appsinformers.NewFilteredDaemonSetInformer(client, metav1.NamespaceSystem, 0, nil, func(options *metav1.ListOptions) {
			options.FieldSelector = "metadata.name=" + ownDNS
		}),
		changed: kubewatch.NewSignal(), began: time.Now(), stop: func() { cancel(); running.Wait() },
		unmarked: map[string]time.Time{}, draining: map[string]time.Time{},
	}
	w.controllers, w.scheduler = newLeaders()
	for _, informer := range []cache.SharedIndexInformer{w.nodes, w.services, w.roles, w.roleBindings, w.requests, w.relays} {
		watch(informer, w.changed.Raise)
	}
	w.volumes = volumes.NewProvisioner(client, w.changed.Raise)
	running.Go(func() { w.volumes.Watch(ctx) })
	w.ofApps = sync.OnceValue(func() *appWatch {
		apps := newAppWatch(client)
		for _, informer := range apps.informers() {
			watch(informer, func() { w.changed.Raise(); apps.changed.Raise() })
		}
		return apps
	})
	w.ofLoad = sync.OnceValue(func() *loadWatch {
		pods := newLoadWatch(client, w.changed.Raise)
		for _, informer := range pods.informers() {
			running.Go(func() { informer.RunWithContext(ctx) })
		}
		return pods
	})
	return w
}

func (w *watches) nodesByName() map[string]*corev1.Node {
	nodes := map[string]*corev1.Node{}
	for _, node := range kubewatch.List[corev1.Node](w.nodes) {
		nodes[node.Name] = node
	}
	return nodes
}

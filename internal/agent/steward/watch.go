package steward

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/muster/muster/internal/agent/volumes"
	"github.com/muster/muster/internal/kubewatch"
	"github.com/muster/muster/internal/protocol"
)

// watches are what the steward knows of its cluster, for as long as the API keeps answering.
type watches struct {
	nodes, services cache.SharedIndexInformer
	volumes         *volumes.Provisioner
	// ofApps is started by the first plan that has an App.
	ofApps func() *appWatch
	// changed asks for a pass.
	changed kubewatch.Signal
	stop    func()

	balancers balancers
	// applied are the manifests that are in place, in order.
	applied []protocol.Manifest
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
		changed: kubewatch.NewSignal(), stop: func() { cancel(); running.Wait() },
	}
	watch(w.nodes, w.changed.Raise)
	watch(w.services, w.changed.Raise)
	w.volumes = volumes.NewProvisioner(client, w.changed.Raise)
	running.Go(func() { w.volumes.Watch(ctx) })
	w.ofApps = sync.OnceValue(func() *appWatch {
		apps := newAppWatch(client)
		for _, informer := range apps.informers() {
			watch(informer, func() { w.changed.Raise(); apps.changed.Raise() })
		}
		return apps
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

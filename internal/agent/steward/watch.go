package steward

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/muster/muster/internal/agent/volumes"
)

// watches keep in memory what the steward looks after.
type watches struct {
	nodes    *nodeWatch
	services cache.SharedIndexInformer
	volumes  *volumes.Provisioner
	// ofApps is started by the first plan that has an App.
	ofApps func() *appWatch
	stop   func()
}

func startWatches(client kubernetes.Interface) *watches {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	w := &watches{nodes: newNodeWatch(client), services: coreinformers.NewServiceInformer(client, metav1.NamespaceAll, 0, cache.Indexers{})}
	w.volumes, w.stop = volumes.NewProvisioner(client, w.nodes.signal), func() { cancel(); running.Wait() }
	onChange(w.services, w.nodes.signal)
	for _, run := range []func(context.Context){w.nodes.run, w.services.RunWithContext, w.volumes.Watch} {
		running.Go(func() { run(ctx) })
	}
	w.ofApps = sync.OnceValue(func() *appWatch {
		apps := newAppWatch(client)
		for _, informer := range apps.informers() {
			onChange(informer, func() { w.nodes.signal(); apps.signal() })
			running.Go(func() { informer.RunWithContext(ctx) })
		}
		return apps
	})
	return w
}

func onChange(informer cache.SharedIndexInformer, changed func()) {
	// It fails only on an informer that has stopped.
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { changed() }, UpdateFunc: func(_, _ any) { changed() }, DeleteFunc: func(any) { changed() },
	})
}

// awaitListed reports whether the informers' first listings have finished. An empty cache is never "there are none".
func awaitListed(ctx context.Context, informers ...cache.SharedIndexInformer) bool {
	for _, informer := range informers {
		select {
		case <-informer.HasSyncedChecker().Done():
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// nodeWatch keeps the cluster's Nodes in memory.
type nodeWatch struct {
	informer cache.SharedIndexInformer
	// changed holds a token when some Node has changed since it was last taken.
	changed chan struct{}
}

func newNodeWatch(client kubernetes.Interface) *nodeWatch {
	w := &nodeWatch{informer: coreinformers.NewNodeInformer(client, 0, cache.Indexers{}), changed: make(chan struct{}, 1)}
	onChange(w.informer, w.signal)
	return w
}

func (w *nodeWatch) signal() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

func (w *nodeWatch) run(ctx context.Context) { w.informer.RunWithContext(ctx) }

func (w *nodeWatch) await(ctx context.Context) bool { return awaitListed(ctx, w.informer) }

func (w *nodeWatch) byName() map[string]*corev1.Node {
	all, _ := corelisters.NewNodeLister(w.informer.GetIndexer()).List(labels.Everything())
	nodes := make(map[string]*corev1.Node, len(all))
	for _, node := range all {
		nodes[node.Name] = node
	}
	return nodes
}

package steward

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
)

// nodeWatch keeps the cluster's Nodes in memory.
type nodeWatch struct {
	informer cache.SharedIndexInformer
	// changed holds a token when some Node has changed since it was last taken.
	changed chan struct{}
}

func newNodeWatch(client kubernetes.Interface) *nodeWatch {
	w := &nodeWatch{informer: coreinformers.NewNodeInformer(client, 0, cache.Indexers{}), changed: make(chan struct{}, 1)}
	// It fails only on an informer that has stopped.
	_, _ = w.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { w.signal() }, UpdateFunc: func(_, _ any) { w.signal() }, DeleteFunc: func(any) { w.signal() },
	})
	return w
}

func (w *nodeWatch) signal() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

func (w *nodeWatch) run(ctx context.Context) { w.informer.RunWithContext(ctx) }

// await reports whether the first listing has finished. An empty cache is never "there are no Nodes".
func (w *nodeWatch) await(ctx context.Context) bool {
	select {
	case <-w.informer.HasSyncedChecker().Done():
		return true
	case <-ctx.Done():
		return false
	}
}

func (w *nodeWatch) byName() map[string]*corev1.Node {
	all, _ := corelisters.NewNodeLister(w.informer.GetIndexer()).List(labels.Everything())
	nodes := make(map[string]*corev1.Node, len(all))
	for _, node := range all {
		nodes[node.Name] = node
	}
	return nodes
}

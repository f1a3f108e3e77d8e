package tenant

import (
	"context"
	"math"
	"reflect"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	discoveryinformers "k8s.io/client-go/informers/discovery/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/muster/muster/internal/kubewatch"
)

// settle is the least time between two states, which bounds the work in a cluster that never rests.
const settle = 100 * time.Millisecond

// Watch calls changed with each new State until ctx ends. The first call comes once everything has been listed.
func Watch(ctx context.Context, client kubernetes.Interface, changed func(*State)) {
	awaitAccess(ctx, client)
	services := coreinformers.NewServiceInformer(client, metav1.NamespaceAll, 0, cache.Indexers{})
	endpoints := discoveryinformers.NewEndpointSliceInformer(client, metav1.NamespaceAll, 0, cache.Indexers{})
	nodes := coreinformers.NewNodeInformer(client, 0, cache.Indexers{})
	informers := []cache.SharedIndexInformer{services, endpoints, nodes}

	due := kubewatch.NewSignal()
	var running sync.WaitGroup
	defer running.Wait()
	for _, informer := range informers {
		kubewatch.OnChange(informer, due.Raise)
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	if !kubewatch.AwaitListed(ctx, informers...) {
		return
	}
	var last *State
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		state := digest(kubewatch.List[corev1.Service](services), kubewatch.List[discoveryv1.EndpointSlice](endpoints), kubewatch.List[corev1.Node](nodes))
		if !reflect.DeepEqual(state, last) {
			last = state
			changed(state)
		}
		select {
		case <-due:
		case <-ctx.Done():
		}
	}, settle)
}

// awaitAccess waits for the API and for the steward's role binding. An informer that failed first would back off for seconds.
func awaitAccess(ctx context.Context, client kubernetes.Interface) {
	pause := wait.Backoff{Duration: settle, Factor: 1.01, Cap: 2 * time.Second, Steps: math.MaxInt}
	_ = pause.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		_, err := client.CoreV1().Services(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{Limit: 1})
		return err == nil, nil
	})
}

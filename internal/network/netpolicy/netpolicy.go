// Package netpolicy enforces a cluster's NetworkPolicies for the pods of one node.
//
// Policies become plain nftables rules, so they hold while this process is down. sigs.k8s.io/kube-network-policies
// decides each new connection in user space instead, for which it needs a kernel with CONFIG_NFT_QUEUE.
package netpolicy

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	networkinginformers "k8s.io/client-go/informers/networking/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/muster/muster/internal/kubewatch"
	"github.com/muster/muster/internal/network/nft"
	"github.com/muster/muster/internal/network/podnet"
)

const (
	// repairInterval is how soon changed rules are written again. A removed table is at once.
	repairInterval = 2 * time.Second
	// gather is how long changes pile up after a write, so that a rollout costs few of them.
	gather = 100 * time.Millisecond
)

// Run keeps the node's rules as the policies say until ctx ends, and leaves them in place.
// It tells what keeps the latest policies from being enforced, and nil when they are.
func Run(ctx context.Context, client kubernetes.Interface, node string, tell func(error)) {
	// An informer would answer each refusal of a new cluster, whose roles are not bound yet, by waiting twice as long.
	_ = wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		_, err := client.NetworkingV1().NetworkPolicies("").List(ctx, metav1.ListOptions{Limit: 1})
		return err == nil, nil
	})
	w := newWatcher(client, tell)
	defer w.running.Wait()
	repair := time.NewTicker(repairInterval)
	defer repair.Stop()
	removed := nft.Removed(ctx, podnet.PolicyTable)

	var table nft.Table
	for stale := true; ; {
		if stale {
			now, complete := w.snapshot(ctx)
			if !complete {
				return
			}
			table = compile(now, node)
		}
		tell(table.Ensure())
		time.Sleep(gather)
		select {
		case <-w.changed:
			stale = true
		case <-repair.C:
			stale = false
		case <-removed:
			stale = false
		case <-ctx.Done():
			return
		}
	}
}

// watcher follows the policies, and from the first one on also pods and namespaces: a cluster without
// policies does not pay for every node watching every pod.
type watcher struct {
	policies, pods, namespaces cache.SharedIndexInformer

	tell    func(error)
	changed kubewatch.Signal
	started map[cache.SharedIndexInformer]bool
	running sync.WaitGroup
}

func newWatcher(client kubernetes.Interface, tell func(error)) *watcher {
	w := &watcher{
		tell:       tell,
		policies:   networkinginformers.NewNetworkPolicyInformer(client, "", 0, nil),
		pods:       coreinformers.NewPodInformer(client, "", 0, nil),
		namespaces: coreinformers.NewNamespaceInformer(client, 0, nil),
		changed:    kubewatch.NewSignal(),
		started:    map[cache.SharedIndexInformer]bool{},
	}
	_ = w.pods.SetTransform(slim)
	return w
}

// snapshot waits until all that it needs has loaded. It is incomplete only if ctx ended first.
func (w *watcher) snapshot(ctx context.Context) (s snapshot, complete bool) {
	if !w.load(ctx, w.policies) {
		return s, false
	}
	if s.policies = kubewatch.List[networkingv1.NetworkPolicy](w.policies); len(s.policies) == 0 {
		return s, true
	}
	complete = w.load(ctx, w.pods) && w.load(ctx, w.namespaces)
	s.pods, s.namespaces = kubewatch.List[corev1.Pod](w.pods), kubewatch.List[corev1.Namespace](w.namespaces)
	return s, complete
}

func (w *watcher) load(ctx context.Context, informer cache.SharedIndexInformer) bool {
	if !w.started[informer] {
		w.started[informer] = true
		w.tell(errNotRead)
		kubewatch.OnChange(informer, w.changed.Raise)
		w.running.Go(func() { informer.RunWithContext(ctx) })
	}
	return kubewatch.AwaitListed(ctx, informer)
}

// slim keeps of a pod only what policies can refer to.
func slim(object any) (any, error) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return object, nil
	}
	var ports []corev1.ContainerPort
	for _, container := range append(pod.Spec.Containers, pod.Spec.InitContainers...) {
		ports = append(ports, container.Ports...)
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace, Labels: pod.Labels, ResourceVersion: pod.ResourceVersion},
		Spec:       corev1.PodSpec{NodeName: pod.Spec.NodeName, HostNetwork: pod.Spec.HostNetwork, Containers: []corev1.Container{{Ports: ports}}},
		Status:     corev1.PodStatus{Phase: pod.Status.Phase, PodIPs: pod.Status.PodIPs},
	}, nil
}

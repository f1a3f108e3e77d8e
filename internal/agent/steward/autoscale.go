package steward

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsinformers "k8s.io/client-go/informers/apps/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	policyinformers "k8s.io/client-go/informers/policy/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/muster/muster/internal/agent/steward/load"
	"github.com/muster/muster/internal/kubewatch"
	"github.com/muster/muster/internal/protocol"
)

// loadWatch follows every pod of a cluster. It is started by the first plan with autoscale.
type loadWatch struct {
	pods, daemonSets, budgets cache.SharedIndexInformer
	surveyor                  load.Surveyor
	// last is the Load under the plan lastPlan with so many usable nodes, and stands until next. That keeps surveys to a tenth of the time.
	last     *protocol.Load
	lastPlan string
	usable   int
	next     time.Time
}

// newLoadWatch calls changed when a pod begins or ceases to be unschedulable. Anything else waits for the next pass.
func newLoadWatch(client kubernetes.Interface, changed func()) *loadWatch {
	w := &loadWatch{
		pods: coreinformers.NewFilteredPodInformer(client, metav1.NamespaceAll, 0, nil, func(options *metav1.ListOptions) {
			options.FieldSelector = "status.phase!=Succeeded,status.phase!=Failed"
		}),
		daemonSets: appsinformers.NewDaemonSetInformer(client, metav1.NamespaceAll, 0, nil),
		budgets:    policyinformers.NewPodDisruptionBudgetInformer(client, metav1.NamespaceAll, 0, nil),
	}
	// These fail only on an informer that has started.
	_ = w.pods.SetTransform(trimPod)
	_, _ = w.pods.AddEventHandler(cache.FilteringResourceEventHandler{
		FilterFunc: func(object any) bool {
			pod, isPod := object.(*corev1.Pod)
			return !isPod || load.IsUnschedulable(pod)
		},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: func(any) { changed() }, DeleteFunc: func(any) { changed() }},
	})
	return w
}

func (w *loadWatch) informers() []cache.SharedIndexInformer {
	return []cache.SharedIndexInformer{w.pods, w.daemonSets, w.budgets}
}

// trimPod drops the bulk of what scheduling does not depend on.
func trimPod(object any) (any, error) {
	if pod, isPod := object.(*corev1.Pod); isPod {
		pod.ManagedFields, pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses = nil, nil, nil
		for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
			for i, c := range containers {
				containers[i] = corev1.Container{Resources: c.Resources, Ports: c.Ports, RestartPolicy: c.RestartPolicy}
			}
		}
	}
	return object, nil
}

// surveyLoad returns nil unless a group has autoscale, and every pod and volume is known.
func (s *steward) surveyLoad(ctx context.Context, tied *protocol.VolumesReport) *protocol.Load {
	inside, orders := s.node.Steward.Inside, s.node.Steward.Orders
	if len(inside.Autoscale) == 0 {
		return nil
	}
	w, began := s.ofLoad(), time.Now()
	if !tied.Current || slices.ContainsFunc(w.informers(), func(i cache.SharedIndexInformer) bool { return !i.HasSynced() }) {
		return nil
	}
	nodes := slices.DeleteFunc(kubewatch.List[corev1.Node](s.nodes), func(node *corev1.Node) bool { return !load.IsUsable(node) })
	if w.lastPlan == s.node.Digest && w.usable == len(nodes) && began.Before(w.next) {
		return w.last
	}
	volumes, err := s.volumes.Cached(ctx)
	if err != nil {
		return nil
	}
	cluster := &load.Cluster{
		Inside: inside, Nodes: nodes, Pods: kubewatch.List[corev1.Pod](w.pods), Volumes: volumes,
		DaemonSets: kubewatch.List[appsv1.DaemonSet](w.daemonSets), Budgets: kubewatch.List[policyv1.PodDisruptionBudget](w.budgets),
		HoldData: map[string]bool{}, Departing: map[string]bool{},
	}
	for _, peer := range s.node.Peers {
		cluster.HoldData[peer.Name] = tied.Hosts[inside.Hosts[peer.Name].Claim].Count > 0
		cluster.Departing[peer.Name] = peer.Leaving || slices.Contains(orders.Drain, peer.Name)
	}
	w.last, w.lastPlan, w.usable = w.surveyor.Survey(cluster, began), s.node.Digest, len(nodes)
	w.next = began.Add(10 * time.Since(began))
	return w.last
}

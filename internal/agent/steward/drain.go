package steward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubectl/pkg/drain"

	"github.com/muster/muster/internal/protocol"
)

const (
	// drainStarted is on the Node, so that the timeout survives a change of steward. It holds a time, or drainPaused.
	drainStarted = "muster.dev/drain-started"
	drainPaused  = "paused"
	// wasCordoned marks a Node that the tenant had cordoned before, and that therefore stays so.
	wasCordoned = "muster.dev/was-cordoned"
	// A controller manager needs controllersWarmUp after its election. A drain waits for that for at most controllersPatience.
	controllersWarmUp   = 4 * time.Second
	controllersPatience = time.Minute
)

// drain takes the next step in emptying a Node, and says what it is waiting for. That is empty once the drain is over.
func (s *steward) drain(ctx context.Context, node *corev1.Node) (waitingFor string, err error) {
	orders := s.node.Steward.Orders
	mark, marked := node.Annotations[drainStarted]
	started, unstarted := time.Parse(time.RFC3339, mark)
	cordoned := node.DeepCopy()
	cordoned.Spec.Unschedulable = true
	if !marked && node.Spec.Unschedulable {
		metav1.SetMetaDataAnnotation(&cordoned.ObjectMeta, wasCordoned, "")
	}
	if orders.Paused {
		metav1.SetMetaDataAnnotation(&cordoned.ObjectMeta, drainStarted, drainPaused)
	} else if unstarted != nil {
		metav1.SetMetaDataAnnotation(&cordoned.ObjectMeta, drainStarted, time.Now().UTC().Format(time.RFC3339))
	}
	switch {
	case cordoned.Annotations[drainStarted] != mark || !node.Spec.Unschedulable:
		return "draining", s.updateNode(ctx, cordoned)
	case orders.Paused:
		return "its drain is paused", nil
	// No kubelet is left to stop the pods of a Node that is unreachable.
	case readyCondition(node).Status == corev1.ConditionUnknown:
		return "", nil
	}
	waitingFor, err = s.evict(ctx, node.Name, started)
	switch deadline := started.Add(orders.DrainTimeout); {
	case waitingFor == "":
		return "", err
	case orders.DrainTimeout <= 0 || orders.DrainTimeout == protocol.NoDrainTimeout:
		return "draining, for as long as it takes: " + waitingFor, err
	case time.Now().Before(deadline):
		return fmt.Sprintf("draining until %s at the latest: %s", deadline.Format(time.RFC3339), waitingFor), err
	}
	if !slices.ContainsFunc(s.overrides, func(o protocol.Override) bool { return o.Node == node.Name }) {
		s.overrides = append(s.overrides, protocol.Override{Node: node.Name, Why: waitingFor})
	}
	return "", nil
}

// uncordon undoes a drain that is no longer ordered, and reports whether there was one.
func (s *steward) uncordon(ctx context.Context, node *corev1.Node) (bool, error) {
	orders := s.node.Steward.Orders
	if _, marked := node.Annotations[drainStarted]; !marked || slices.Contains(slices.Concat(orders.Drain, orders.Remove, orders.Cordoned), node.Name) {
		return false, nil
	}
	freed := node.DeepCopy()
	_, freed.Spec.Unschedulable = node.Annotations[wasCordoned]
	delete(freed.Annotations, drainStarted)
	delete(freed.Annotations, wasCordoned)
	return true, s.updateNode(ctx, freed)
}

// evict asks each pod that is still on a node to go, and names one that has not.
func (s *steward) evict(ctx context.Context, node string, started time.Time) (string, error) {
	helper := &drain.Helper{
		Ctx: ctx, Client: s.client, Force: true, IgnoreAllDaemonSets: true, DeleteEmptyDirData: true, Out: io.Discard, ErrOut: io.Discard,
	}
	list, errs := helper.GetPodsForDeletion(node)
	if len(errs) > 0 {
		return "listing its pods", errors.Join(errs...)
	}
	if len(list.Pods()) > 0 && time.Since(started) < controllersPatience && !s.controllersAreAtWork(ctx) {
		return "waiting for a controller manager to lead", nil
	}
	var blocked, ending string
	disrupted := map[string]bool{}
	for _, pod := range list.Pods() {
		name := pod.Namespace + "/" + pod.Name
		// Such a pod's successor may come back to the node, and the drain would never end.
		if pod.CreationTimestamp.After(started) && toleratesCordon(&pod) {
			continue
		}
		ending = cmp.Or(ending, "pod "+name+" is ending")
		if pod.DeletionTimestamp != nil {
			continue
		}
		if app := pod.Labels[labelAppUID]; app != "" && isReady(&pod) {
			if disrupted[app] || !s.canSpare(ctx, &pod) {
				blocked = cmp.Or(blocked, fmt.Sprintf("pod %s stays until the other pods of App %s are ready", name, pod.Labels[labelApp]))
				continue
			}
			disrupted[app] = true
		}
		// The API asks for a retry after ten seconds, which would hold up everything else.
		err := s.client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
			Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}).MaxRetries(0).Do(ctx).Error()
		if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
			blocked = cmp.Or(blocked, fmt.Sprintf("pod %s may not be evicted. %s. Change that budget, or make room for its other pods", name, cause.Message))
		} else if err != nil && !apierrors.IsNotFound(err) {
			blocked = cmp.Or(blocked, fmt.Sprintf("pod %s may not be evicted: %v", name, err))
		}
	}
	return cmp.Or(blocked, ending), nil
}

func toleratesCordon(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Key == "" || t.Key == corev1.TaintNodeUnschedulable) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
	})
}

// controllersAreAtWork reports whether the leader's lease has been seen to be renewed. For some 15 s after a leader's restart
// nobody takes a pod that ends out of its Services.
func (s *steward) controllersAreAtWork(ctx context.Context) bool {
	lease, err := s.client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, "kube-controller-manager", metav1.GetOptions{})
	if err != nil || lease.Spec.RenewTime == nil || lease.Spec.AcquireTime == nil {
		return false
	}
	if s.firstLease == "" {
		s.firstLease = lease.ResourceVersion
	}
	return lease.ResourceVersion != s.firstLease && lease.Spec.RenewTime.Sub(lease.Spec.AcquireTime.Time) >= controllersWarmUp
}

// canSpare gives each App of several replicas a budget of one pod. It makes no PodDisruptionBudget, since a pod that two of those
// select can never be evicted, and a tenant may have one of its own.
func (s *steward) canSpare(ctx context.Context, pod *corev1.Pod) bool {
	deployment, err := s.client.AppsV1().Deployments(pod.Namespace).Get(ctx, pod.Labels[labelApp], metav1.GetOptions{})
	if err != nil {
		return apierrors.IsNotFound(err)
	}
	pods, err := s.client.CoreV1().Pods(pod.Namespace).List(ctx, metav1.ListOptions{LabelSelector: labelAppUID + "=" + pod.Labels[labelAppUID]})
	if err != nil {
		return false
	}
	ready := slices.DeleteFunc(pods.Items, func(p corev1.Pod) bool { return p.DeletionTimestamp != nil || !isReady(&p) })
	return len(ready) >= int(*deployment.Spec.Replicas) && deployment.Status.AvailableReplicas >= *deployment.Spec.Replicas
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
}

package steward

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubectl/pkg/drain"

	"github.com/muster/muster/internal/agent/steward/load"
	"github.com/muster/muster/internal/agent/writes"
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
	// withdrawal is the time that a cordoned node gets to stop announcing, before any of its pods is ended.
	withdrawal = 4 * time.Second
	// overdue is how long after its grace period a pod may take to go.
	overdue = 30 * time.Second
)

// drain takes the next step in emptying a Node, and says what it is waiting for. That is empty once the drain is over.
// It begins none while another Node cannot be uncordoned, which is what otherCordoned then says.
func (s *steward) drain(ctx context.Context, node *corev1.Node, otherCordoned error) (waitingFor string) {
	orders := s.node.Steward.Orders
	mark, marked := node.Annotations[drainStarted]
	started, unstarted := time.Parse(time.RFC3339, mark)
	// started is for comparing with the cluster's timestamps, and began for measuring.
	began, timed := s.draining[node.Name]
	cordoned := node.DeepCopy()
	cordoned.Spec.Unschedulable = true
	if !marked && node.Spec.Unschedulable {
		metav1.SetMetaDataAnnotation(&cordoned.ObjectMeta, wasCordoned, "")
	}
	if orders.Paused {
		metav1.SetMetaDataAnnotation(&cordoned.ObjectMeta, drainStarted, drainPaused)
	} else if unstarted != nil || !timed && time.Until(started) > time.Hour {
		s.unmarked[node.Name] = cmp.Or(s.unmarked[node.Name], time.Now())
		started, began = s.unmarked[node.Name], s.unmarked[node.Name]
		delete(s.draining, node.Name)
		metav1.SetMetaDataAnnotation(&cordoned.ObjectMeta, drainStarted, time.Now().UTC().Format(time.RFC3339))
	} else if !timed {
		// The mark is read against the wall clock only once, so a clock that is set neither ends a drain nor prolongs it.
		began = time.Now().Add(-max(time.Since(started), 0))
		s.draining[node.Name] = began
	}
	// No kubelet is left to stop the pods of a Node that is unreachable.
	unreachable := readyCondition(node).Status == corev1.ConditionUnknown
	switch {
	case cordoned.Annotations[drainStarted] != mark || !node.Spec.Unschedulable:
		err := otherCordoned
		if err == nil || marked || unreachable {
			err = s.updateNode("cordoning Node "+node.Name, cordoned)
		}
		switch {
		case writes.Failure(err) == nil:
			return "draining"
		case orders.Paused:
			return "its drain is paused"
		case unreachable:
			return ""
		}
		waitingFor = err.Error()
	case orders.Paused:
		return "its drain is paused"
	case unreachable:
		return ""
	case (len(s.node.Announce.Addresses) > 0 || s.node.Front != nil && s.node.Front.Routed) && time.Since(began) < s.scaled(withdrawal):
		return "draining: its addresses move to other nodes first"
	default:
		waitingFor = s.evict(ctx, node.Name, started, time.Since(began))
	}
	switch deadline := started.Add(orders.DrainTimeout); {
	case waitingFor == "":
		return ""
	case orders.DrainTimeout <= 0 || orders.DrainTimeout == protocol.NoDrainTimeout:
		return "draining, for as long as it takes: " + waitingFor
	case time.Since(began) < orders.DrainTimeout:
		return fmt.Sprintf("draining until %s at the latest: %s", deadline.UTC().Format(time.RFC3339), waitingFor)
	}
	if !slices.ContainsFunc(s.overrides, func(o protocol.Override) bool { return o.Node == node.Name }) {
		s.overrides = append(s.overrides, protocol.Override{Node: node.Name, Why: waitingFor})
	}
	return ""
}

// uncordoned returns the Node as it was before a drain that is no longer ordered, or nil if there is none.
func (s *steward) uncordoned(node *corev1.Node) *corev1.Node {
	orders := s.node.Steward.Orders
	if _, marked := node.Annotations[drainStarted]; !marked || slices.Contains(slices.Concat(orders.Drain, orders.Remove, orders.Cordoned), node.Name) {
		return nil
	}
	freed := node.DeepCopy()
	_, freed.Spec.Unschedulable = node.Annotations[wasCordoned]
	delete(freed.Annotations, drainStarted)
	delete(freed.Annotations, wasCordoned)
	return freed
}

// evict asks each pod that is still on a node to go, and names one that has not.
func (s *steward) evict(ctx context.Context, node string, started time.Time, elapsed time.Duration) string {
	helper := &drain.Helper{
		Ctx: ctx, Client: s.client, Force: true, IgnoreAllDaemonSets: true, DeleteEmptyDirData: true, Out: io.Discard, ErrOut: io.Discard,
	}
	list, errs := helper.GetPodsForDeletion(node)
	if len(errs) > 0 {
		return fmt.Sprintf("listing its pods: %v", errs[0])
	}
	if len(list.Pods()) > 0 && elapsed < s.scaled(controllersPatience) && !s.controllersAreAtWork(ctx) {
		return "waiting for a controller manager to lead"
	}
	var blocked, ending string
	disrupted := map[string]bool{}
	for _, pod := range list.Pods() {
		// The successor of a pod that ignores the cordon may come back to the node, and the drain would never end.
		if pod.CreationTimestamp.After(started) && ignoresCordon(&pod) {
			continue
		}
		if pod.DeletionTimestamp != nil {
			waits, stuck := s.whyNotGone(&pod)
			if ending = cmp.Or(ending, waits); stuck {
				blocked = cmp.Or(blocked, waits)
			}
			continue
		}
		ending = cmp.Or(ending, "pod "+nameOf(&pod)+" is ending")
		if why := load.Unevictable(&pod); why != "" && slices.Contains(s.node.Steward.Orders.Needless, node) {
			blocked = cmp.Or(blocked, fmt.Sprintf("pod %s came as the host was being given back, and %s. Wait until it has ended, or run `%s`", nameOf(&pod), why, deletion(&pod)))
			continue
		}
		if app := pod.Labels[labelAppUID]; app != "" && isReady(&pod) {
			if disrupted[app] || !s.canSpare(ctx, &pod) {
				blocked = cmp.Or(blocked, fmt.Sprintf("pod %s stays until the other pods of App %s are ready. Make room for those, or run `%s`",
					nameOf(&pod), pod.Labels[labelApp], deletion(&pod)))
				continue
			}
			disrupted[app] = true
		}
		if err := writes.Failure(s.evictPod(&pod)); err != nil {
			blocked = cmp.Or(blocked, err.Error())
		}
	}
	return cmp.Or(blocked, ending)
}

func (s *steward) evictPod(pod *corev1.Pod) error {
	what := "evicting pod " + nameOf(pod)
	return s.writes.Do(writes.Write{Kind: "Eviction", What: what, Version: string(pod.UID), Pause: 2 * time.Second, Do: func(ctx context.Context) error {
		eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID))}
		// The API asks for a retry after ten seconds, and a budget often allows it sooner.
		err := s.client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
			Body(eviction).MaxRetries(0).Do(ctx).Error()
		if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
			return writes.Advised(fmt.Sprintf("pod %s may not be evicted. %s. Change that budget, or make room for its other pods", nameOf(pod), cause.Message))
		}
		if err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) || writes.Obstacle(ctx, s.client, err) != "" {
			return err
		}
		return writes.Advised(fmt.Sprintf("pod %s may not be evicted: %.200s. Mend that, or run `%s`", nameOf(pod), strings.TrimSuffix(err.Error(), "."), deletion(pod)))
	}})
}

func deletion(pod *corev1.Pod) string {
	return "kubectl delete pod " + pod.Name + " -n " + pod.Namespace
}

// whyNotGone is about a pod that has been deleted. It is empty if nothing of it runs any more, so that a finalizer holds up no drain.
func (s *steward) whyNotGone(pod *corev1.Pod) (why string, stuck bool) {
	// The timestamp is the end of its grace period.
	switch due := pod.DeletionTimestamp.Time; {
	case len(pod.Finalizers) > 0 && (pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed):
		return "", false
	case time.Until(due) > time.Minute:
		return fmt.Sprintf("pod %s has until %s to end. To cut that short, run `%s --now`", nameOf(pod), due.UTC().Format(time.RFC3339), deletion(pod)), false
	case time.Since(due) < s.scaled(overdue):
		return "pod " + nameOf(pod) + " is ending", false
	case len(pod.Finalizers) > 0:
		return writes.Finalizers("pod", pod).Error(), true
	}
	return fmt.Sprintf("pod %s should have ended at %s. See `muster host logs %s kubelet`, or give it up with `%s --force`",
		nameOf(pod), pod.DeletionTimestamp.UTC().Format(time.RFC3339), pod.Spec.NodeName, deletion(pod)), true
}

// ignoresCordon is true of a pod that tolerates it, and of one that was made for its node, past the scheduler.
func ignoresCordon(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Key == "" || t.Key == corev1.TaintNodeUnschedulable) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
	}) || slices.ContainsFunc(pod.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource == "" && hasField(entry, "nodeName")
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

package steward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubectl/pkg/drain"
)

const (
	drainTimeout = 10 * time.Minute
	// drainStarted is on the Node, so that the timeout survives a change of steward.
	drainStarted = "muster.dev/drain-started"
)

// remove takes the next step in draining and deleting a Node, and says what it is waiting for.
func (s *steward) remove(ctx context.Context, node *corev1.Node) (waitingFor string, err error) {
	started, err := time.Parse(time.RFC3339, node.Annotations[drainStarted])
	if err != nil || !node.Spec.Unschedulable {
		cordoned := node.DeepCopy()
		cordoned.Spec.Unschedulable = true
		if err != nil {
			metav1.SetMetaDataAnnotation(&cordoned.ObjectMeta, drainStarted, time.Now().UTC().Format(time.RFC3339))
		}
		_, err = s.client.CoreV1().Nodes().Update(ctx, cordoned, metav1.UpdateOptions{FieldManager: fieldManager})
		return "draining", err
	}
	// No kubelet is left to stop the pods of a Node that is unreachable.
	if time.Since(started) < drainTimeout && readyCondition(node).Status != corev1.ConditionUnknown {
		if waitingFor, err = s.evict(ctx, node.Name); err != nil || waitingFor != "" {
			return fmt.Sprintf("draining until %s at the latest: %s", started.Add(drainTimeout).Format(time.RFC3339), waitingFor), err
		}
	}
	return "removing its Node", s.deleteNode(ctx, node)
}

// evict asks each pod that is still on a node to go, and names one that has not.
func (s *steward) evict(ctx context.Context, node string) (string, error) {
	helper := &drain.Helper{
		Ctx: ctx, Client: s.client, Force: true, IgnoreAllDaemonSets: true, DeleteEmptyDirData: true, Out: io.Discard, ErrOut: io.Discard,
	}
	list, errs := helper.GetPodsForDeletion(node)
	if len(errs) > 0 {
		return "listing its pods", errors.Join(errs...)
	}
	var blocked, ending string
	for _, pod := range list.Pods() {
		name := pod.Namespace + "/" + pod.Name
		ending = cmp.Or(ending, "pod "+name+" is ending")
		if pod.DeletionTimestamp != nil {
			continue
		}
		// The API asks for a retry after ten seconds, which would hold up everything else.
		err := s.client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
			Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}).MaxRetries(0).Do(ctx).Error()
		if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
			blocked = cmp.Or(blocked, fmt.Sprintf("pod %s may not be evicted. %s", name, cause.Message))
		} else if err != nil && !apierrors.IsNotFound(err) {
			blocked = cmp.Or(blocked, fmt.Sprintf("pod %s may not be evicted: %v", name, err))
		}
	}
	return cmp.Or(blocked, ending), nil
}

package steward

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/protocol"
)

// reportApp says how far an order is. failure is how the last write for it ended.
func reportApp(node *protocol.Node, app protocol.App, live appObjects, failure error) protocol.AppReport {
	report := protocol.AppReport{UID: app.UID, Digest: app.Digest}
	if live.deployment != nil {
		report.ReadyReplicas = live.deployment.Status.ReadyReplicas
	}
	if live.service != nil {
		for _, text := range live.service.Spec.ClusterIPs {
			if address, err := netip.ParseAddr(text); err == nil {
				report.Addresses = append(report.Addresses, address)
			}
		}
	}
	// An object that a tenant's finalizer holds back is as good as removed.
	report.Removed = app.Remove && (live.deployment == nil || live.deployment.DeletionTimestamp != nil) &&
		(live.service == nil || live.service.DeletionTimestamp != nil) &&
		!slices.ContainsFunc(live.secrets, func(secret *corev1.Secret) bool { return secret.DeletionTimestamp == nil }) &&
		!slices.ContainsFunc(live.ingresses, func(ingress *networkingv1.Ingress) bool { return ingress.DeletionTimestamp == nil })

	_, taken := errors.AsType[takenError](failure)
	_, undone := errors.AsType[undoneError](failure)
	switch _, advised := errors.AsType[writes.Advised](failure); {
	case advised:
		report.Reason, report.Message = api.ReasonRefused, failure.Error()
	case taken || undone:
		report.Reason, report.Message = api.ReasonConflict, failure.Error()
	case errors.Is(failure, errSuperseded):
		report.Reason, report.Message = api.ReasonProgressing, fmt.Sprintf("%v. If this lasts, delete the ConfigMap %s in kube-system", failure, fenceName)
	case failure != nil && !isRace(failure):
		report.Reason, report.Message = api.ReasonRefused, quote(failure.Error())+". Correct the App, or what refuses it in the cluster"
	case app.Spec != nil:
		report.Reason, report.Message = judgeRollout(node, app, live)
	}
	return report
}

func judgeRollout(node *protocol.Node, app protocol.App, live appObjects) (reason, message string) {
	deployment, service := live.deployment, serviceFor(node, app)
	if deployment != nil && writes.IsHeld(deployment) {
		return api.ReasonProgressing, writes.Finalizers("Deployment", deployment).Error()
	}
	ingresses, conflict := ingressesFor(node, app)
	if conflict != "" {
		return api.ReasonConflict, conflict
	}
	if deployment == nil || deployment.Annotations[appDigest] != app.Digest || (service != nil && !serviceMatches(live.service, service)) ||
		slices.ContainsFunc(ingresses, func(wanted *networkingv1.Ingress) bool { return !hasIngress(live.ingresses, wanted) }) {
		return api.ReasonProgressing, "making its objects in the cluster"
	}
	pods := slices.DeleteFunc(slices.Clone(live.pods), func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || pod.Annotations[podDigest] != deployment.Spec.Template.Annotations[podDigest]
	})
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	for _, pod := range pods {
		if reason, message := podTrouble(pod); reason != "" {
			return reason, message
		}
	}
	if isRolledOut(deployment) {
		return api.ReasonReady, ""
	}
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			return api.ReasonRefused, "the cluster refuses its pods: " + quote(condition.Message) + ". Correct the App, or that rule"
		}
	}
	waiting := slices.DeleteFunc(slices.Clone(pods), isPodReady)
	message = fmt.Sprintf("%d of %d pods are up to date and ready", len(pods)-len(waiting), app.Spec.ReplicaCount())
	if len(waiting) > 0 {
		message += fmt.Sprintf("; `kubectl describe pod %s` shows what one waits for", waiting[0].Name)
	}
	return api.ReasonProgressing, message
}

func isRolledOut(deployment *appsv1.Deployment) bool {
	wanted, status := *deployment.Spec.Replicas, deployment.Status
	return status.ObservedGeneration >= deployment.Generation && status.Replicas == wanted && status.UpdatedReplicas == wanted && status.AvailableReplicas == wanted
}

func isPodReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
}

// podTrouble says what somebody must mend before a pod can run. It never quotes what a container wrote,
// nor why one could not start: either may hold a value of a Secret.
func podTrouble(pod *corev1.Pod) (reason, message string) {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			cause, _, _ := strings.Cut(condition.Message, " preemption:")
			cause = strings.TrimSuffix(cause, " no new claims to deallocate,")
			return api.ReasonUnschedulable, fmt.Sprintf("pod %s fits on no node: %s. Lower its requests, or add workers", pod.Name, quote(cause))
		}
	}
	for _, container := range pod.Status.ContainerStatuses {
		waiting := cmp.Or(container.State.Waiting, &corev1.ContainerStateWaiting{})
		ended := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated)
		switch {
		case slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"}, waiting.Reason):
			return api.ReasonImageMissing, fmt.Sprintf("the image %.120q of container %s cannot be pulled. Correct it, or add imagePullSecrets. The host says: %s",
				container.Image, container.Name, quote(waiting.Message))
		case slices.Contains([]string{"CreateContainerConfigError", "CreateContainerError", "RunContainerError"}, waiting.Reason),
			container.State.Running == nil && ended != nil && ended.Reason == "StartError":
			return api.ReasonCrashLoop, fmt.Sprintf("container %s cannot be started. Check its command and mounts; `kubectl describe pod %s` has the cause", container.Name, pod.Name)
		case ended != nil && container.RestartCount > 0 && container.State.Running == nil:
			return api.ReasonCrashLoop, fmt.Sprintf("container %s keeps ending, last with status %d (%s). See `kubectl logs --previous %s -c %[1]s`",
				container.Name, ended.ExitCode, ended.Reason, pod.Name)
		}
	}
	return "", ""
}

// quote shortens the cluster's words so that a next step fits beside them.
func quote(text string) string {
	if limit := protocol.MaxAppMessage / 2; len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return strings.TrimRight(text, ". ")
}

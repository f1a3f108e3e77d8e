package steward

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

const (
	labelApp    = "muster.dev/app"
	labelAppUID = protocol.LabelAppUID
	// madeAs is the name that an object was made under, which tells it from a tenant's copy of it.
	madeAs = "muster.dev/made-as"
	// appDigest is protocol.App's Digest. podDigest names all that goes into a pod, Secrets included.
	appDigest = "muster.dev/app-digest"
	podDigest = "muster.dev/pod-digest"
	// writtenAs is the generation that a Deployment got by Muster's last write. For as long as it has that, any difference
	// is the work of the tenant's webhooks, and writing again would change nothing.
	writtenAs = "muster.dev/generation"
	// minReadySeconds keeps a container that ends at once from counting as rolled out.
	minReadySeconds = 2
)

func isMadeFor(object metav1.Object, uid string) bool {
	return object.GetLabels()[labelAppUID] == uid && object.GetAnnotations()[madeAs] == object.GetName()
}

func appLabels(app protocol.App) map[string]string {
	return map[string]string{labelApp: app.Name, labelAppUID: app.UID}
}

func appMeta(app protocol.App, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: protocol.AppNamespace, Name: name, Labels: appLabels(app), Annotations: map[string]string{madeAs: name, appDigest: app.Digest},
	}
}

// copyName names the cluster's copy of a Secret. An App's name has no dot, so no two Apps share a copy.
func copyName(app protocol.App, secret string) string { return app.Name + "." + secret }

func secretsFor(app protocol.App) []*corev1.Secret {
	var secrets []*corev1.Secret
	for _, name := range slices.Sorted(maps.Keys(app.Secrets)) {
		secret := &corev1.Secret{ObjectMeta: appMeta(app, copyName(app, name)), Type: corev1.SecretTypeOpaque, Data: app.Secrets[name]}
		if slices.Contains(app.Spec.ImagePullSecrets, api.SecretName{Name: name}) {
			secret.Type = corev1.SecretTypeDockerConfigJson
		}
		secrets = append(secrets, secret)
	}
	return secrets
}

// serviceFor returns nil for an App that has no port beyond its pods.
func serviceFor(node *protocol.Node, app protocol.App) *corev1.Service {
	ports := app.Spec.Ports(api.ScopeCluster)
	if len(ports) == 0 {
		return nil
	}
	service := &corev1.Service{ObjectMeta: appMeta(app, app.Name), Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeClusterIP, Selector: appLabels(app), IPFamilyPolicy: new(corev1.IPFamilyPolicyPreferDualStack),
	}}
	// Gateways have no route into a pod network that the tenant brings.
	if node.Network.OwnCNI && slices.ContainsFunc(node.Peers, protocol.Peer.IsGateway) && len(app.Spec.Ports(api.ScopeSite)) > 0 {
		service.Spec.Type = corev1.ServiceTypeNodePort
	}
	for _, port := range ports {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{
			Name: protocol.ServicePortName(app.UID, port), Protocol: corev1.Protocol(port.Protocol), Port: port.Port, TargetPort: intstr.FromInt32(port.Port),
		})
	}
	return service
}

func deploymentFor(app protocol.App) *appsv1.Deployment {
	pod := corev1.PodSpec{
		TerminationGracePeriodSeconds: app.Spec.TerminationGracePeriodSeconds,
		// Otherwise a neighbour named redis would set REDIS_PORT in this App's containers.
		EnableServiceLinks: new(false),
	}
	for _, container := range app.Spec.Containers {
		pod.Containers = append(pod.Containers, containerFor(app, container))
	}
	for _, volume := range app.Spec.Volumes {
		pod.Volumes = append(pod.Volumes, volumeFor(app, volume))
	}
	for _, secret := range app.Spec.ImagePullSecrets {
		pod.ImagePullSecrets = append(pod.ImagePullSecrets, corev1.LocalObjectReference{Name: copyName(app, secret.Name)})
	}
	encoded, _ := json.Marshal(pod)
	digest := sha256.Sum256(append(encoded, app.SecretsDigest+app.Spec.RestartedAt...))
	return &appsv1.Deployment{ObjectMeta: appMeta(app, app.Name), Spec: appsv1.DeploymentSpec{
		Replicas: new(app.Spec.ReplicaCount()), Selector: &metav1.LabelSelector{MatchLabels: appLabels(app)}, MinReadySeconds: minReadySeconds,
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: appLabels(app), Annotations: map[string]string{podDigest: fmt.Sprintf("%x", digest[:8])}}, Spec: pod,
		},
	}}
}

func containerFor(app protocol.App, wanted api.Container) corev1.Container {
	container := corev1.Container{
		Name: wanted.Name, Image: wanted.Image, Command: wanted.Command, Args: wanted.Args,
		Resources: corev1.ResourceRequirements{Requests: amounts(wanted.Resources.Requests), Limits: amounts(wanted.Resources.Limits)},
	}
	copyOf := func(secret string) corev1.LocalObjectReference {
		return corev1.LocalObjectReference{Name: copyName(app, secret)}
	}
	for _, from := range wanted.EnvFrom {
		container.EnvFrom = append(container.EnvFrom, corev1.EnvFromSource{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: copyOf(from.SecretRef.Name)}})
	}
	for _, variable := range wanted.Env {
		made := corev1.EnvVar{Name: variable.Name, Value: variable.Value}
		if from := variable.ValueFrom; from != nil {
			made.ValueFrom = &corev1.EnvVarSource{
				SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: copyOf(from.SecretKeyRef.Name), Key: from.SecretKeyRef.Key},
			}
		}
		container.Env = append(container.Env, made)
	}
	for _, mount := range wanted.VolumeMounts {
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: mount.Name, MountPath: mount.MountPath, ReadOnly: mount.ReadOnly})
	}
	for _, port := range wanted.Ports {
		container.Ports = append(container.Ports, corev1.ContainerPort{ContainerPort: port.Port, Protocol: corev1.Protocol(port.Filled().Protocol)})
	}
	if check := wanted.Readiness; check != nil {
		probe := &corev1.Probe{PeriodSeconds: 2, TimeoutSeconds: 2, SuccessThreshold: 1, FailureThreshold: 3}
		if port := intstr.FromInt32(check.Port); check.Path == "" {
			probe.TCPSocket = &corev1.TCPSocketAction{Port: port}
		} else {
			probe.HTTPGet = &corev1.HTTPGetAction{Port: port, Path: check.Path}
		}
		container.ReadinessProbe = probe
	}
	return container
}

func amounts(wanted map[string]resource.Quantity) corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, amount := range wanted {
		list[corev1.ResourceName(name)] = amount
	}
	return list
}

func volumeFor(app protocol.App, wanted api.Volume) corev1.Volume {
	volume := corev1.Volume{Name: wanted.Name}
	switch {
	case wanted.EmptyDir != nil:
		volume.EmptyDir = &corev1.EmptyDirVolumeSource{SizeLimit: wanted.EmptyDir.SizeLimit}
	case wanted.HostPath != nil:
		volume.HostPath = &corev1.HostPathVolumeSource{Path: wanted.HostPath.Path}
	case wanted.Secret != nil:
		volume.Secret = &corev1.SecretVolumeSource{SecretName: copyName(app, wanted.Secret.SecretName)}
	case wanted.PersistentVolumeClaim != nil:
		volume.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: wanted.PersistentVolumeClaim.ClaimName}
	}
	return volume
}

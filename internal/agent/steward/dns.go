package steward

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/pause"
	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/kubewatch"
	"github.com/muster/muster/internal/protocol"
)

// Under the built-in network the Service kube-dns has no endpoints, and each node leads its address to its own resolver.
// Another CNI matches a policy's selector only against pods with addresses of their own. So there it leads to such a pod
// on each node, which relays to the node's resolver.
const (
	kubeDNS = "kube-dns"
	// ownDNS names the DaemonSet. It also names the Service that holds the address while the tenant has a DNS of its own elsewhere:
	// pods ask that address first, and a proxy refuses at once only what belongs to a Service.
	ownDNS = "muster-dns"

	labelK8sApp, labelManagedBy = "k8s-app", "app.kubernetes.io/managed-by"
	// labelRelay is on the DaemonSet's pods.
	labelRelay = "muster.dev/dns-relay"
	specDigest = "muster.dev/spec-digest"

	// handover is the time in which a tenant that has deleted the Service can make its own.
	handover = time.Minute
)

// isOwnDNS stays true through an edit that leaves the Service's endpoints as they were, such as a further port.
func isOwnDNS(service *corev1.Service) bool {
	return service.Namespace == metav1.NamespaceSystem && (service.Name == kubeDNS || service.Name == ownDNS) &&
		service.Labels[labelManagedBy] == fieldManager && service.Annotations[manifestDigest] == "" && service.Annotations[corev1.LastAppliedConfigAnnotation] == "" &&
		!slices.ContainsFunc(service.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Manager != fieldManager && (hasField(entry, "selector") || hasField(entry, "externalName"))
		})
}

// inheritsLocal reports whether a tenant has applied its Service over Muster's, and so has a traffic policy that it never asked for.
func inheritsLocal(service *corev1.Service) bool {
	const field = "internalTrafficPolicy"
	var owners []string
	for _, entry := range service.ManagedFields {
		if hasField(entry, field) {
			owners = append(owners, entry.Manager+" "+string(entry.Operation))
		}
	}
	return nameOf(service) == metav1.NamespaceSystem+"/"+kubeDNS && !isOwnDNS(service) &&
		slices.Equal(owners, []string{fieldManager + " " + string(metav1.ManagedFieldsOperationUpdate)}) &&
		ptr.Deref(service.Spec.InternalTrafficPolicy, "") == corev1.ServiceInternalTrafficPolicyLocal &&
		!strings.Contains(service.Annotations[corev1.LastAppliedConfigAnnotation], field)
}

func hasField(entry metav1.ManagedFieldsEntry, name string) bool {
	if entry.FieldsV1 == nil {
		return false
	}
	fields, _ := entry.FieldsV1.MarshalJSON()
	return bytes.Contains(fields, []byte(`"f:`+name+`"`))
}

// wantedDNS returns nil if Muster is to have no Service.
func (s *steward) wantedDNS(services []*corev1.Service) *corev1.Service {
	network := s.node.Network
	address, name := network.KubeDNSAddress(), kubeDNS
	if !address.IsValid() {
		return nil
	}
	for _, service := range services {
		inSystem := service.Namespace == metav1.NamespaceSystem
		switch {
		case isOwnDNS(service):
		case slices.Contains(service.Spec.ClusterIPs, address.String()):
			return nil
		case inSystem && service.Name == kubeDNS,
			inSystem && network.OwnCNI && service.Spec.Selector[labelK8sApp] == kubeDNS && slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == 53 }):
			name = ownDNS
		}
	}
	if name == kubeDNS && s.manifestsHaveDNS() || name == ownDNS && !network.OwnCNI {
		return nil
	}
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name, Labels: map[string]string{labelK8sApp: name, labelManagedBy: fieldManager}},
		Spec: corev1.ServiceSpec{ClusterIP: address.String(), Ports: []corev1.ServicePort{
			{Name: "dns", Protocol: corev1.ProtocolUDP, Port: 53}, {Name: "dns-tcp", Protocol: corev1.ProtocolTCP, Port: 53},
		}},
	}
	if name == kubeDNS && network.OwnCNI {
		service.Spec.Selector, service.Spec.InternalTrafficPolicy = map[string]string{labelK8sApp: kubeDNS}, new(corev1.ServiceInternalTrafficPolicyLocal)
	}
	return service
}

// haveDNS reports whether manifests have a Service with the name or the address of Muster's.
func haveDNS(manifests []protocol.Manifest, address string) bool {
	return slices.ContainsFunc(manifests, func(manifest protocol.Manifest) bool {
		// Only a manifest in UTF-16 has zeros.
		if !slices.ContainsFunc([]string{kubeDNS, address, "\x00"}, func(word string) bool { return bytes.Contains(manifest.YAML, []byte(word)) }) {
			return false
		}
		objects, _ := parseManifest(manifest.YAML)
		return slices.ContainsFunc(objects, func(object *unstructured.Unstructured) bool {
			has, _, _ := unstructured.NestedString(object.Object, "spec", "clusterIP")
			return object.GetAPIVersion() == "v1" && object.GetKind() == "Service" && (has == address || nameOf(object) == metav1.NamespaceSystem+"/"+kubeDNS)
		})
	})
}

// ensureDNS undoes no edit of the tenant's.
func (s *steward) ensureDNS(found *findings) {
	services, client := kubewatch.List[corev1.Service](s.services), s.client.CoreV1().Services(metav1.NamespaceSystem)
	wanted, exists, obsolete := s.wantedDNS(services), false, false
	for _, service := range services {
		switch {
		case inheritsLocal(service):
			// The tenant's servers are not on every node.
			changed := service.DeepCopy()
			changed.Spec.InternalTrafficPolicy = new(corev1.ServiceInternalTrafficPolicyCluster)
			found.acted(s.writes.Do(writes.Write{Kind: "Service", What: "handing over Service " + nameOf(service), Object: service, Do: updating(client, changed)}))
		case !isOwnDNS(service):
		case wanted != nil && service.Name == wanted.Name && service.Spec.ClusterIP == wanted.Spec.ClusterIP && maps.Equal(service.Spec.Selector, wanted.Spec.Selector):
			exists = true
		default:
			obsolete = true
			found.acted(s.remove("Service", client, service))
		}
	}
	s.hadDNS = exists || s.hadDNS && wanted != nil && wanted.Name == kubeDNS && !obsolete
	if handedOver := s.withoutDNS.hasLasted(!exists, s.scaled(handover)); wanted != nil && !exists && !obsolete && (!s.hadDNS || handedOver) {
		found.acted(s.writes.Do(writes.Write{Kind: "Service", What: "making Service " + nameOf(wanted), Do: creating(client, wanted)}))
	}
	s.ensureRelays(wanted != nil && wanted.Spec.Selector != nil, found)
}

// ensureRelays leaves the tenant's edits to the DaemonSet, until Muster itself has another.
func (s *steward) ensureRelays(needed bool, found *findings) {
	client := s.client.AppsV1().DaemonSets(metav1.NamespaceSystem)
	live := kubewatch.Get[appsv1.DaemonSet](s.relays, metav1.NamespaceSystem+"/"+ownDNS)
	if !needed {
		if live != nil && live.Annotations[specDigest] != "" {
			found.acted(s.remove("DaemonSet", client, live))
		}
		return
	}
	wanted := relays(s.node.Network)
	switch {
	case live == nil:
		found.acted(s.writes.Do(writes.Write{Kind: "DaemonSet", What: "making DaemonSet " + nameOf(wanted), Do: creating(client, wanted)}))
	case writes.IsHeld(live):
		found.acted(writes.Finalizers("DaemonSet", live))
	case live.Annotations[specDigest] != wanted.Annotations[specDigest]:
		changed := live.DeepCopy()
		changed.Spec, changed.Annotations = wanted.Spec, merged(live.Annotations, wanted.Annotations)
		found.acted(s.writes.Do(writes.Write{Kind: "DaemonSet", What: "changing DaemonSet " + nameOf(live), Object: live, Do: updating(client, changed)}))
	default:
		s.awaitRelays(live, found)
	}
}

func (s *steward) awaitRelays(live *appsv1.DaemonSet, found *findings) {
	var ready int32
	for _, node := range s.nodesByName() {
		if _, ours := node.Labels[api.LabelGroup]; ours && describe(node).Ready {
			ready++
		}
	}
	lacking := live.Status.NumberReady < ready
	if found.unsettled = found.unsettled || lacking; s.withoutRelays.hasLasted(lacking, s.scaled(time.Minute)) {
		found.failed(fmt.Errorf("the DaemonSet %s has a ready pod on %d of %d Ready Nodes, and on the others pods' lookups are slow, or fail under a policy. "+
			"See `kubectl describe daemonsets,pods -n kube-system -l %s`. For an older agent, have an administrator run `muster upgrade agents`", nameOf(live), live.Status.NumberReady, ready, labelRelay))
	}
}

// relays run the host's own Muster in the pause image, and so need no registry.
func relays(network protocol.Network) *appsv1.DaemonSet {
	const program = "/muster"
	own := map[string]string{labelRelay: ""}
	pod := corev1.PodSpec{
		PriorityClassName: "system-node-critical", Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		DNSPolicy: corev1.DNSDefault, AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
		// Policies name the pod's port, so that must be 53 too.
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), Sysctls: []corev1.Sysctl{{Name: "net.ipv4.ip_unprivileged_port_start", Value: "53"}},
		},
		Volumes: []corev1.Volume{{Name: "muster", VolumeSource: corev1.VolumeSource{
			HostPath: &corev1.HostPathVolumeSource{Path: kubeconf.OwnBinary, Type: new(corev1.HostPathFile)},
		}}},
		Containers: []corev1.Container{{
			Name: "relay", Image: pause.Image, ImagePullPolicy: corev1.PullNever,
			Command:      []string{program, "program", "dns-relay", "--to", network.DNSAddress().String()},
			VolumeMounts: []corev1.VolumeMount{{Name: "muster", MountPath: program, ReadOnly: true}},
			Ports: []corev1.ContainerPort{
				{Name: "dns", Protocol: corev1.ProtocolUDP, ContainerPort: 53}, {Name: "dns-tcp", Protocol: corev1.ProtocolTCP, ContainerPort: 53},
			},
			ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(53)}}, PeriodSeconds: 2, FailureThreshold: 5},
			Resources:      corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m"), corev1.ResourceMemory: resource.MustParse("32Mi")}},
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
		}},
	}
	spec := appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: own},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: merged(own, map[string]string{labelK8sApp: kubeDNS})}, Spec: pod},
	}
	return &appsv1.DaemonSet{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: metav1.NamespaceSystem, Name: ownDNS, Labels: merged(own, map[string]string{labelManagedBy: fieldManager}),
		Annotations: map[string]string{specDigest: protocol.DigestOf(spec)},
	}}
}

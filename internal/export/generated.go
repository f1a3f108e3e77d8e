package export

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// runningState are the resources that only ever describe the cluster at work.
var runningState = []string{
	"events", "events.events.k8s.io", "nodes", "leases.coordination.k8s.io", "certificatesigningrequests.certificates.k8s.io",
	"csinodes.storage.k8s.io", "csistoragecapacities.storage.k8s.io", "volumeattachments.storage.k8s.io",
	"ipaddresses.networking.k8s.io", "resourceslices.resource.k8s.io", "controllerrevisions.apps",
}

// ownPrograms are the field managers of Kubernetes itself.
var ownPrograms = []string{
	"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "clusterrole-aggregation-controller", "api-priority-and-fairness-config-producer-v1",
}

// isGenerated reports whether a fresh cluster would make the object by itself, or should not get it because its life is over.
func isGenerated(o object) bool {
	managers := slices.DeleteFunc(o.GetManagedFields(), func(m metav1.ManagedFieldsEntry) bool { return m.Subresource == "status" })
	byTenant := slices.ContainsFunc(managers, func(m metav1.ManagedFieldsEntry) bool { return !slices.Contains(ownPrograms, m.Manager) })
	if o.GetDeletionTimestamp() != nil || metav1.GetControllerOf(o) != nil {
		return true
	}
	// A tenant may have applied its own APIService over Muster's.
	if o.GetLabels()["muster.dev/add-on"] != "" && (kindOf(o) != "APIService.apiregistration.k8s.io" || textAt(o, "spec", "service", "name") == "muster-metrics") {
		return true
	}
	switch name := o.GetName(); kindOf(o) {
	case "Namespace":
		return !byTenant && (name == metav1.NamespaceDefault || strings.HasPrefix(name, "kube-"))
	case "ServiceAccount":
		return !byTenant && name == "default"
	case "ConfigMap":
		if o.GetNamespace() == metav1.NamespaceSystem && name == "muster-apps" {
			return true
		}
	case "ClusterRole.rbac.authorization.k8s.io", "ClusterRoleBinding.rbac.authorization.k8s.io":
		if strings.HasPrefix(name, "muster:") {
			return true
		}
	case "Service", "DaemonSet.apps":
		// An edited kube-dns is the tenant's.
		edited := slices.ContainsFunc(managers, func(m metav1.ManagedFieldsEntry) bool { return m.Manager != "muster" })
		if o.GetNamespace() == metav1.NamespaceSystem && o.GetLabels()["app.kubernetes.io/managed-by"] == "muster" && (name == "muster-dns" || name == "kube-dns" && !edited) {
			return true
		}
	case "StorageClass.storage.k8s.io":
		return name == "local" && textAt(o, "provisioner") == "muster.dev/local"
	case "ServiceCIDR.networking.k8s.io":
		return name == "kubernetes"
	case "Secret":
		return textAt(o, "type") == string(corev1.SecretTypeServiceAccountToken)
	case "PersistentVolume":
		return o.GetAnnotations()["pv.kubernetes.io/provisioned-by"] != ""
	case "Pod":
		phase := corev1.PodPhase(textAt(o, "status", "phase"))
		return phase == corev1.PodSucceeded || phase == corev1.PodFailed
	case "Job.batch":
		return slices.ContainsFunc(mapsAt(o.Object, "status", "conditions"), func(condition map[string]any) bool {
			return (condition["type"] == "Complete" || condition["type"] == "Failed") && condition["status"] == "True"
		})
	}
	return len(managers) > 0 && !byTenant
}

// isSystemAccount reports whether an object may be the account of one of Kubernetes' controllers.
// Nothing tells those from a tenant's in kube-system, except that a pod uses it.
func isSystemAccount(o object) bool {
	return kindOf(o) == "ServiceAccount" && o.GetNamespace() == metav1.NamespaceSystem && len(o.GetManagedFields()) == 0
}

// accountsInUse returns, as namespace/name, the ServiceAccounts that the objects' pods run as.
func accountsInUse(objects []object) map[string]bool {
	used := map[string]bool{}
	for _, o := range objects {
		for _, pod := range []string{"spec", "spec.template.spec", "spec.jobTemplate.spec.template.spec"} {
			used[o.GetNamespace()+"/"+textAt(o, strings.Split(pod+".serviceAccountName", ".")...)] = true
		}
	}
	return used
}

func textAt(o object, path ...string) string {
	text, _, _ := unstructured.NestedString(o.Object, path...)
	return text
}

// mapsAt returns the entries of a list themselves, not copies.
func mapsAt(in map[string]any, path ...string) []map[string]any {
	field, _, _ := unstructured.NestedFieldNoCopy(in, path...)
	list, _ := field.([]any)
	var entries []map[string]any
	for _, entry := range list {
		if entry, ok := entry.(map[string]any); ok {
			entries = append(entries, entry)
		}
	}
	return entries
}

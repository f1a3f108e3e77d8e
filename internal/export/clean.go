package export

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// generatedMarks are the beginnings of the labels and annotations that programs add.
var generatedMarks = []string{
	corev1.LastAppliedConfigAnnotation, corev1.LabelMetadataName, "deployment.kubernetes.io/", "deprecated.daemonset.template.generation",
	"pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/storage-provisioner", "muster.dev/made-as", "muster.dev/app-digest",
}

// clean removes an object's status and all that its cluster filled in and another would refuse, or fill in differently.
func clean(o object) {
	switch kindOf(o) {
	case "Namespace":
		delete(o.Object, "spec")
	case "ServiceAccount":
		delete(o.Object, "secrets")
	case "Service":
		cleanService(o)
	case "Pod":
		cleanPod(o)
	case "Job.batch":
		cleanJob(o)
	case "PersistentVolumeClaim":
		if o.GetAnnotations()["pv.kubernetes.io/bound-by-controller"] != "" {
			remove(o, "spec.volumeName")
		}
	case "PersistentVolume":
		remove(o, "spec.claimRef.uid", "spec.claimRef.resourceVersion")
	case "ClusterRole.rbac.authorization.k8s.io":
		if o.Object["aggregationRule"] != nil {
			delete(o.Object, "rules")
		}
	}
	name, namespace, labels, annotations := o.GetName(), o.GetNamespace(), o.GetLabels(), o.GetAnnotations()
	remove(o, "metadata", "status", "spec.template.metadata.creationTimestamp")
	o.SetName(name)
	o.SetNamespace(namespace)
	o.SetLabels(withoutMarks(labels))
	o.SetAnnotations(withoutMarks(annotations))
}

func cleanService(o object) {
	if textAt(o, "spec", "clusterIP") != corev1.ClusterIPNone {
		remove(o, "spec.clusterIP")
	}
	remove(o, "spec.clusterIPs", "spec.healthCheckNodePort")
	if !wasWritten(o, "spec", "ipFamilies") {
		remove(o, "spec.ipFamilies")
	}
	for _, port := range mapsAt(o.Object, "spec", "ports") {
		if !wasWritten(o, "spec", "ports", fieldpath.KeyByFields("port", port["port"], "protocol", port["protocol"]), "nodePort") {
			delete(port, "nodePort")
		}
	}
}

func cleanPod(o object) {
	remove(o, "spec.priority", "spec.preemptionPolicy", "spec.ephemeralContainers")
	if !wasWritten(o, "spec", "nodeName") {
		remove(o, "spec.nodeName")
	}
	if !wasWritten(o, "spec", "tolerations") {
		remove(o, "spec.tolerations")
	}
	spec, _ := o.Object["spec"].(map[string]any)
	dropTokenVolume(spec, "volumes")
	for _, container := range slices.Concat(mapsAt(spec, "containers"), mapsAt(spec, "initContainers")) {
		dropTokenVolume(container, "volumeMounts")
	}
}

func dropTokenVolume(in map[string]any, field string) {
	var kept []any
	for _, entry := range mapsAt(in, field) {
		if name, _ := entry["name"].(string); !strings.HasPrefix(name, "kube-api-access-") {
			kept = append(kept, entry)
		}
	}
	if delete(in, field); kept != nil {
		in[field] = kept
	}
}

func cleanJob(o object) {
	if manual, _, _ := unstructured.NestedBool(o.Object, "spec", "manualSelector"); manual {
		return
	}
	remove(o, "spec.selector")
	for _, label := range []string{"controller-uid", "batch.kubernetes.io/controller-uid"} {
		unstructured.RemoveNestedField(o.Object, "metadata", "labels", label)
		unstructured.RemoveNestedField(o.Object, "spec", "template", "metadata", "labels", label)
	}
}

// wasWritten reports whether a client chose a field's value, as opposed to the API server or the scheduler.
func wasWritten(o object, path ...any) bool {
	for _, entry := range o.GetManagedFields() {
		var fields fieldpath.Set
		if entry.FieldsV1 != nil && fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) == nil && fields.Has(fieldpath.MakePathOrDie(path...)) {
			return true
		}
	}
	return false
}

func remove(o object, paths ...string) {
	for _, path := range paths {
		unstructured.RemoveNestedField(o.Object, strings.Split(path, ".")...)
	}
}

func withoutMarks(marks map[string]string) map[string]string {
	maps.DeleteFunc(marks, func(key, _ string) bool {
		return slices.ContainsFunc(generatedMarks, func(beginning string) bool { return strings.HasPrefix(key, beginning) })
	})
	if len(marks) == 0 {
		return nil
	}
	return marks
}

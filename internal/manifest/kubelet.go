package manifest

import (
	"errors"
	"reflect"

	"k8s.io/apimachinery/pkg/util/validation/field"
	kubelet "k8s.io/kubelet/config/v1beta1"
	"sigs.k8s.io/json"

	"github.com/muster/muster/api"
)

// KubeletFaults holds each group's kubelet.config against the kubelet's own type, which package api does without.
// A kubelet would only warn of a mistyped field.
func KubeletFaults(cluster *api.Cluster) field.ErrorList {
	return KubeletFaultsAt(field.NewPath("spec"), cluster.InEffect())
}

// KubeletFaultsAt is KubeletFaults for a spec anywhere.
func KubeletFaultsAt(spec *field.Path, cluster *api.ClusterSpec) field.ErrorList {
	faults := kubeletFaults(spec.Child("controlPlane"), cluster.ControlPlane.Kubelet)
	for i := 0; i < len(cluster.Workers) && len(faults) < mostFaults; i++ {
		faults = append(faults, kubeletFaults(spec.Child("workers").Index(i), cluster.Workers[i].Kubelet)...)
	}
	return faults
}

func kubeletFaults(group *field.Path, settings api.Kubelet) field.ErrorList {
	if settings.Config == nil || len(settings.Config.Raw) == 0 || settings.Config.Raw[0] != '{' {
		return nil
	}
	at := group.Child("kubelet", "config")
	faults := faultsOf(reflect.TypeFor[kubelet.KubeletConfiguration](), at, settings.Config.Raw, false)
	if len(faults) > 0 {
		return faults
	}
	unknown, err := json.UnmarshalStrict(settings.Config.Raw, &kubelet.KubeletConfiguration{}, json.DisallowUnknownFields)
	if err != nil {
		return field.ErrorList{field.Invalid(at, field.OmitValueType{}, err.Error())}
	}
	for _, err := range unknown {
		if named, ok := errors.AsType[json.FieldError](err); ok {
			faults = append(faults, field.Forbidden(at.Child(named.FieldPath()), "a KubeletConfiguration has no such field; check its spelling, or remove it"))
		}
	}
	return faults
}

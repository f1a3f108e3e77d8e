package api

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// maxNodeEntries bounds a group's labels, its taints and its sysctls.
const maxNodeEntries = 64

var (
	percentPattern = regexp.MustCompile(`^(100|\d\d?(\.\d+)?)%$`)
	// The kubelet refuses to start with a sysctl that is not in one of a pod's namespaces.
	sysctlPattern = regexp.MustCompile(`^(kernel\.(shm|msg|sem)|fs\.mqueue\.|net\.)[a-z0-9_.-]{0,200}(\*|[a-z0-9])$|^kernel\.sem$`)

	reservable      = []string{"cpu", "memory", "ephemeral-storage", "pid"}
	evictionSignals = []string{"memory.available", "nodefs.available", "nodefs.inodesFree", "imagefs.available", "imagefs.inodesFree", "pid.available"}
	taintEffects    = []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
)

func refuseNodeOptions(at *field.Path, options *NodeOptions) field.ErrorList {
	if equality.Semantic.DeepEqual(*options, NodeOptions{}) {
		return nil
	}
	return field.ErrorList{field.Forbidden(at, "gateways are not nodes, so they take no nodeLabels, taints, kubelet or runtimeHandlers; set those on a worker group")}
}

func (s *ClusterSpec) validateNodeOptions(at *field.Path, options *NodeOptions) field.ErrorList {
	return slices.Concat(
		validateNodeLabels(at.Child("nodeLabels"), options.NodeLabels),
		validateTaints(at.Child("taints"), options.Taints),
		validateRuntimeHandlers(at.Child("runtimeHandlers"), options.RuntimeHandlers),
		s.validateKubelet(at.Child("kubelet"), &options.Kubelet))
}

func validateNodeLabels(at *field.Path, labels map[string]string) field.ErrorList {
	if len(labels) > maxNodeEntries {
		return field.ErrorList{field.TooMany(at, len(labels), maxNodeEntries)}
	}
	errs := metavalidation.ValidateLabels(labels, at)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if IsReservedNodeKey(key) {
			errs = append(errs, field.Forbidden(at.Key(key), "Muster or the kubelet sets this label; choose another key"))
		}
	}
	return errs
}

func validateTaints(at *field.Path, taints []Taint) field.ErrorList {
	if len(taints) > maxNodeEntries {
		return field.ErrorList{field.TooMany(at, len(taints), maxNodeEntries)}
	}
	var errs field.ErrorList
	for i, taint := range taints {
		at := at.Index(i)
		errs = append(errs, metavalidation.ValidateLabelName(taint.Key, at.Child("key"))...)
		errs = append(errs, invalidFor(at.Child("value"), taint.Value, validation.IsValidLabelValue(taint.Value))...)
		if IsReservedNodeKey(taint.Key) || strings.HasPrefix(taint.Key, "node.kubernetes.io/") {
			errs = append(errs, field.Forbidden(at.Child("key"), "Muster or Kubernetes sets this taint; choose another key"))
		}
		if !slices.Contains(taintEffects, taint.Effect) {
			errs = append(errs, field.NotSupported(at.Child("effect"), taint.Effect, taintEffects))
		}
		if slices.ContainsFunc(taints[:i], func(earlier Taint) bool { return earlier.Key == taint.Key && earlier.Effect == taint.Effect }) {
			errs = append(errs, field.Invalid(at.Child("key"), taint.Key, "an earlier taint has this key and effect; remove one"))
		}
	}
	return errs
}

func (s *ClusterSpec) validateKubelet(at *field.Path, kubelet *Kubelet) field.ErrorList {
	errs := slices.Concat(
		apivalidation.ValidateNonnegativeField(int64(kubelet.MaxPods), at.Child("maxPods")),
		apivalidation.ValidateNonnegativeField(kubelet.PodPidsLimit, at.Child("podPidsLimit")),
		validateReserved(at.Child("systemReserved"), kubelet.SystemReserved),
		validateReserved(at.Child("kubeReserved"), kubelet.KubeReserved),
		validateThresholds(at.Child("evictionHard"), kubelet.EvictionHard),
		s.validateKubeletConfig(at.Child("config"), kubelet.Config),
		s.validateFlags(at.Child("extraArgs"), ProgramKubelet, kubelet.ExtraArgs))

	onlyIPv6 := len(s.Network.PodCIDRs) == 1 && strings.Contains(s.Network.PodCIDRs[0], ":")
	if bits := s.Network.NodeMask().IPv4; s.Network.CNI != ProviderNone && !onlyIPv6 && bits > 1 && bits <= 30 {
		if room := PodsInBlock(32 - int(bits)); int(kubelet.MaxPods) > room {
			errs = append(errs, field.Invalid(at.Child("maxPods"), kubelet.MaxPods, fmt.Sprintf(
				"a node's block of /%d has addresses for %d pods; lower this, or make a cluster with a shorter spec.network.nodeMaskSize.ipv4", bits, room)))
		}
	}
	sysctls := at.Child("allowedUnsafeSysctls")
	if len(kubelet.AllowedUnsafeSysctls) > maxNodeEntries {
		return append(errs, field.TooMany(sysctls, len(kubelet.AllowedUnsafeSysctls), maxNodeEntries))
	}
	for i, name := range kubelet.AllowedUnsafeSysctls {
		if !sysctlPattern.MatchString(name) {
			errs = append(errs, field.Invalid(sysctls.Index(i), name, "must be one of kernel.shm*, kernel.msg*, kernel.sem, fs.mqueue.* or net.*, or a setting among those"))
		}
	}
	return errs
}

// PodsInBlock returns how many pods get an address from a node's block that has so many host bits.
func PodsInBlock(hostBits int) int {
	const reserved = 3 // the network, the bridge and the broadcast address
	return max(1, 1<<min(hostBits, 30)-reserved)
}

func validateReserved(at *field.Path, amounts map[string]resource.Quantity) field.ErrorList {
	return validateKnown(at, amounts, reservable, func(amount resource.Quantity) bool { return amount.Sign() >= 0 }, "must not be negative")
}

func validateThresholds(at *field.Path, thresholds map[string]string) field.ErrorList {
	return validateKnown(at, thresholds, evictionSignals, func(text string) bool {
		amount, err := ParseQuantity(text)
		return err == nil && amount.Sign() > 0 || percentPattern.MatchString(text)
	}, "must be a quantity above zero, such as 500Mi, or a percentage, such as 5%")
}

func validateKnown[V any](at *field.Path, values map[string]V, known []string, valid func(V) bool, want string) field.ErrorList {
	if len(values) > maxNodeEntries {
		return field.ErrorList{field.TooMany(at, len(values), len(known))}
	}
	var errs field.ErrorList
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(known, name) {
			errs = append(errs, field.NotSupported(at, name, known))
		} else if !valid(values[name]) {
			errs = append(errs, field.Invalid(at.Key(name), values[name], want))
		}
	}
	return errs
}

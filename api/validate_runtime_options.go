package api

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	maxKubeletConfigBytes = 16 << 10
	maxRuntimeHandlers    = 16
)

// These admit only what Go and TOML quote alike.
var (
	runtimeTypePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}(\.[a-z0-9][a-z0-9_-]{0,62}){1,7}$`)
	shimPattern        = regexp.MustCompile(`^/[!-~]{1,255}$`)
	optionNamePattern  = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]{0,62}$`)
	optionValuePattern = regexp.MustCompile(`^[ -~]{0,256}$`)
)

func (s *ClusterSpec) validateKubeletConfig(at *field.Path, config *runtime.RawExtension) field.ErrorList {
	if config == nil || len(config.Raw) == 0 {
		return nil
	}
	if len(config.Raw) > maxKubeletConfigBytes {
		return field.ErrorList{field.TooLong(at, "", maxKubeletConfigBytes)}
	}
	var settings map[string]json.RawMessage
	if json.Unmarshal(config.Raw, &settings) != nil {
		return field.ErrorList{field.Invalid(at, field.OmitValueType{}, "must be a mapping of a KubeletConfiguration's fields, such as {serializeImagePulls: false}")}
	}
	var errs field.ErrorList
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		var text string
		if why := WhyOwnedByKubeletConfig(name); why != "" {
			errs = append(errs, field.Forbidden(at.Child(name), fmt.Sprintf("%s cannot be set here: %s. Remove it", name, why)))
		} else if json.Unmarshal(settings[name], &text) == nil {
			errs = append(errs, s.validateMentions(at.Child(name), ProgramKubelet, text)...)
		}
	}
	return errs
}

func validateRuntimeHandlers(at *field.Path, handlers []RuntimeHandler) field.ErrorList {
	if len(handlers) > maxRuntimeHandlers {
		return field.ErrorList{field.TooMany(at, len(handlers), maxRuntimeHandlers)}
	}
	var errs field.ErrorList
	for i, handler := range handlers {
		at := at.Index(i)
		errs = append(errs, invalidFor(at.Child("name"), handler.Name, validation.IsDNS1123Label(handler.Name))...)
		if handler.Name == DefaultRuntimeHandler {
			errs = append(errs, field.Forbidden(at.Child("name"), "this is the default handler, which Muster sets up; choose another name"))
		} else if slices.ContainsFunc(handlers[:i], func(earlier RuntimeHandler) bool { return earlier.Name == handler.Name }) {
			errs = append(errs, field.Invalid(at.Child("name"), handler.Name, "an earlier handler has this name; give each its own"))
		}
		errs = append(errs, handler.validate(at)...)
	}
	return errs
}

func (h RuntimeHandler) validate(at *field.Path) (errs field.ErrorList) {
	if !runtimeTypePattern.MatchString(h.RuntimeType()) {
		errs = append(errs, field.Invalid(at.Child("type"), h.Type, "must be a runtime type of containerd, such as io.containerd.runsc.v1"))
	}
	if h.Shim != "" && !shimPattern.MatchString(h.Shim) {
		errs = append(errs, field.Invalid(at.Child("shim"), h.Shim, "must be an absolute path of at most 256 ASCII characters, without spaces"))
	}
	if len(h.Options) > maxNodeEntries {
		return append(errs, field.TooMany(at.Child("options"), len(h.Options), maxNodeEntries))
	}
	if len(h.PodAnnotations) > maxNodeEntries {
		return append(errs, field.TooMany(at.Child("podAnnotations"), len(h.PodAnnotations), maxNodeEntries))
	}
	const plain = "must be at most 256 printable ASCII characters"
	for _, name := range slices.Sorted(maps.Keys(h.Options)) {
		switch at := at.Child("options").Key(name); {
		case !optionNamePattern.MatchString(name):
			errs = append(errs, field.Invalid(at, name, "must be the name of one of the shim's options, such as BinaryName"))
		case h.RuntimeType() == RuncType && (strings.EqualFold(name, "Root") || strings.EqualFold(name, "SystemdCgroup")):
			errs = append(errs, field.Forbidden(at, "Muster sets it to agree with the kubelet and the wipe. Remove it"))
		case !optionValuePattern.MatchString(h.Options[name]):
			errs = append(errs, field.Invalid(at, field.OmitValueType{}, plain))
		}
	}
	for i, pattern := range h.PodAnnotations {
		if !optionValuePattern.MatchString(pattern) {
			errs = append(errs, field.Invalid(at.Child("podAnnotations").Index(i), field.OmitValueType{}, plain))
		}
	}
	return errs
}

package api

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func (s *AppSpec) validateContainers(path *field.Path) field.ErrorList {
	if len(s.Containers) == 0 {
		return field.ErrorList{field.Required(path, "give the app a container, with a name and an image")}
	}
	var errs field.ErrorList
	// The containers of a pod share its ports.
	listeners := map[Port]string{}
	for i, container := range s.Containers {
		at := path.Index(i)
		errs = append(errs, validateLabel(at.Child("name"), container.Name, "give the container a name, such as web")...)
		if slices.ContainsFunc(s.Containers[:i], func(earlier Container) bool { return earlier.Name == container.Name }) {
			errs = append(errs, field.Duplicate(at.Child("name"), container.Name))
		}
		if container.Image == "" {
			errs = append(errs, field.Required(at.Child("image"), "name an image, such as docker.io/library/nginx:1.29"))
		} else if strings.ContainsFunc(container.Image, unicode.IsSpace) {
			errs = append(errs, field.Invalid(at.Child("image"), container.Image, "must have no white space"))
		}
		errs = slices.Concat(errs, container.validateEnv(at), container.Resources.validate(at.Child("resources")),
			container.validateMounts(at.Child("volumeMounts"), s.Volumes), container.validatePorts(at, listeners))
	}
	if len(listeners) > maxAppPorts {
		errs = append(errs, field.Forbidden(path, fmt.Sprintf(
			"declare %d ports, and an App may have %d; forward a range with the Cluster's spec.gateways.ports", len(listeners), maxAppPorts)))
	}
	return errs
}

func (c *Container) validateEnv(path *field.Path) field.ErrorList {
	var errs field.ErrorList
	names := map[string]bool{}
	for i, variable := range c.Env {
		at := path.Child("env").Index(i)
		errs = append(errs, invalidFor(at.Child("name"), variable.Name, validation.IsRelaxedEnvVarName(variable.Name))...)
		if names[variable.Name] {
			errs = append(errs, field.Duplicate(at.Child("name"), variable.Name))
		}
		names[variable.Name] = true
		if variable.ValueFrom == nil {
			continue
		}
		if variable.Value != "" {
			errs = append(errs, field.Forbidden(at.Child("value"), "cannot go with valueFrom; remove one of them"))
		}
		source, from := variable.ValueFrom.SecretKeyRef, at.Child("valueFrom", "secretKeyRef")
		errs = append(errs, validateAppSecret(from.Child("name"), source.Name)...)
		errs = append(errs, invalidFor(from.Child("key"), source.Key, validation.IsConfigMapKey(source.Key))...)
	}
	for i, from := range c.EnvFrom {
		errs = append(errs, validateAppSecret(path.Child("envFrom").Index(i).Child("secretRef", "name"), from.SecretRef.Name)...)
	}
	return errs
}

func (r *Resources) validate(path *field.Path) field.ErrorList {
	errs := append(validateAmounts(path.Child("requests"), r.Requests), validateAmounts(path.Child("limits"), r.Limits)...)
	for _, name := range slices.Sorted(maps.Keys(r.Limits)) {
		if request, requested := r.Requests[name]; requested && request.Cmp(r.Limits[name]) > 0 {
			errs = append(errs, field.Invalid(path.Child("requests").Key(name), request.String(), "must not be above its limit"))
		}
	}
	return errs
}

func validateAmounts(path *field.Path, amounts map[string]resource.Quantity) field.ErrorList {
	var errs field.ErrorList
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		standard := slices.Contains([]string{"cpu", "memory", "ephemeral-storage"}, name) || strings.HasPrefix(name, "hugepages-")
		if !standard && !strings.Contains(name, "/") {
			errs = append(errs, field.Invalid(path, name, "must be cpu, memory, ephemeral-storage, hugepages-SIZE or a name such as example.com/gpu"))
		}
		if amount := amounts[name]; amount.Sign() < 0 {
			errs = append(errs, field.Invalid(path.Key(name), amount.String(), "must not be negative"))
		}
	}
	return errs
}

func (c *Container) validateMounts(path *field.Path, volumes []Volume) field.ErrorList {
	var errs field.ErrorList
	for i, mount := range c.VolumeMounts {
		at := path.Index(i)
		if !slices.ContainsFunc(volumes, func(v Volume) bool { return v.Name == mount.Name }) {
			errs = append(errs, field.Invalid(at.Child("name"), mount.Name, "names none of spec.volumes; add the volume there"))
		}
		errs = append(errs, validateAbsolute(at.Child("mountPath"), mount.MountPath)...)
		if slices.ContainsFunc(c.VolumeMounts[:i], func(earlier VolumeMount) bool { return earlier.MountPath == mount.MountPath }) {
			errs = append(errs, field.Duplicate(at.Child("mountPath"), mount.MountPath))
		}
	}
	return errs
}

func (c *Container) validatePorts(path *field.Path, listeners map[Port]string) field.ErrorList {
	var errs field.ErrorList
	checkNumber := func(at *field.Path, number int32) {
		for _, problem := range validation.IsValidPortNum(int(number)) {
			errs = append(errs, field.Invalid(at, number, problem))
		}
	}
	for i, port := range c.Ports {
		at, port := path.Child("ports").Index(i), port.Filled()
		checkNumber(at.Child("port"), port.Port)
		errs = slices.Concat(errs, validateChoice(at.Child("protocol"), port.Protocol, TCP, UDP), validateChoice(at.Child("scope"), port.Scope, scopes...))
		errs = append(errs, port.validateHost(at.Child("host"))...)
		if named := (Port{Host: port.Host}); port.Host != "" {
			if first, taken := listeners[named]; taken {
				errs = append(errs, field.Invalid(at.Child("host"), port.Host, fmt.Sprintf("leads to a port of container %q already; give each port its own name", first)))
			}
			listeners[named] = c.Name
		}
		port.Scope, port.Host = "", ""
		if first, taken := listeners[port]; taken {
			errs = append(errs, field.Invalid(at.Child("port"), port.Port, fmt.Sprintf("container %q declares it already; declare it once, with the widest scope", first)))
		}
		listeners[port] = c.Name
	}
	if c.Readiness != nil {
		checkNumber(path.Child("readiness", "port"), c.Readiness.Port)
		if c.Readiness.Path != "" && !strings.HasPrefix(c.Readiness.Path, "/") {
			errs = append(errs, field.Invalid(path.Child("readiness", "path"), c.Readiness.Path, "must start with /"))
		}
	}
	return errs
}

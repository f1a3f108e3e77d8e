package api

import (
	"fmt"
	"slices"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The most entries that a Cluster's lists may have.
const (
	maxWorkerGroups  = 100
	maxManifests     = 100
	maxSelectorTerms = 64
)

// Validate returns all that is wrong with the cluster by itself. Its namespace may be empty.
func (c *Cluster) Validate() field.ErrorList {
	errs := apivalidation.ValidateObjectMeta(&c.ObjectMeta, c.Namespace != "", apivalidation.NameIsDNSLabel, field.NewPath("metadata"))
	spec := field.NewPath("spec")
	errs = append(errs, c.Spec.validateSecretNames(spec)...)
	if c.Spec.Template == "" {
		return append(errs, c.validateSpec(spec)...)
	}
	errs = append(errs, invalidFor(spec.Child("template"), c.Spec.Template, validation.IsDNS1123Label(c.Spec.Template))...)
	// The groups' places are the Cluster's own only here.
	if errs = append(errs, validateWorkers(spec.Child("workers"), c.Spec.Workers)...); len(errs) > 0 || c.AwaitsTemplate() {
		return errs
	}
	errs = c.validateSpec(spec)
	for _, err := range errs {
		err.Detail += fmt.Sprintf(" (with the fields of template %s)", c.Spec.Template)
	}
	return errs
}

func (c *Cluster) validateSpec(spec *field.Path) (errs field.ErrorList) {
	s := c.InEffect()
	if s.Version != "" && !versionPattern.MatchString(s.Version) {
		errs = append(errs, field.Invalid(spec.Child("version"), s.Version, "must name a Release, such as v1.34.3; `muster get releases` lists them"))
	}
	if count := s.ControlPlane.Count; count != 1 && count != 3 && count != 5 {
		errs = append(errs, field.Invalid(spec.Child("controlPlane", "count"), count,
			"must be 1, 3 or 5, since etcd needs a majority; use 3 to survive the loss of one host"))
	}
	errs = append(errs, s.ControlPlane.validate(spec.Child("controlPlane"))...)
	errs = append(errs, validateWorkers(spec.Child("workers"), s.Workers)...)

	var nodes, hosts int64
	for _, group := range s.Groups() {
		if group.Autoscale != nil {
			group.Count = group.Autoscale.Max
		}
		if group.Name != GatewaysGroup {
			nodes += int64(max(group.Count, 0))
		}
		hosts += int64(max(group.Count, 0)) + int64(max(group.Standby, 0))
	}
	if hosts > MaxClusterHosts {
		errs = append(errs, field.Invalid(spec.Child("workers"), hosts, fmt.Sprintf(
			"a cluster holds at most %d hosts, control plane and standbys included; lower a count, or make two clusters", MaxClusterHosts)))
	}
	errs = append(errs, s.Network.validate(spec.Child("network"), nodes)...)
	errs = append(errs, s.Certificates.validate(spec.Child("certificates"))...)
	errs = append(errs, s.validateLifecycle(spec)...)
	errs = append(errs, s.validateFleet(spec)...)
	errs = append(errs, s.validateFront(spec, c.modeInUse())...)
	errs = append(errs, s.validateOptions(spec)...)
	errs = append(errs, s.Wipe.validate(spec.Child("wipe"))...)
	return append(errs, validateManifests(spec.Child("manifests"), s.Manifests)...)
}

func validateWorkers(path *field.Path, groups []WorkerGroup) field.ErrorList {
	if len(groups) > maxWorkerGroups {
		return field.ErrorList{field.TooMany(path, len(groups), maxWorkerGroups)}
	}
	var errs field.ErrorList
	for i, group := range groups {
		at := path.Index(i)
		switch name := at.Child("name"); {
		case group.Name == "":
			errs = append(errs, field.Required(name, "give the group a name, such as general"))
		case group.Name == ControlPlaneGroup || group.Name == GatewaysGroup:
			errs = append(errs, field.Invalid(name, group.Name, "is reserved for a group of Muster's own; choose another name"))
		case slices.ContainsFunc(groups[:i], func(earlier WorkerGroup) bool { return earlier.Name == group.Name }):
			errs = append(errs, field.Invalid(name, group.Name, "an earlier group has this name; give each its own"))
		default:
			errs = append(errs, invalidFor(name, group.Name, validation.IsDNS1123Label(group.Name))...)
		}
		errs = append(errs, apivalidation.ValidateNonnegativeField(int64(group.Count), at.Child("count"))...)
		errs = append(errs, group.validate(at)...)
	}
	return errs
}

func (g *HostGroup) validate(path *field.Path) field.ErrorList {
	errs := apivalidation.ValidateNonnegativeField(int64(g.Standby), path.Child("standby"))
	errs = append(errs, g.validateRepair(path)...)
	errs = append(errs, validateImageName(path.Child("image"), g.Image)...)
	if g.Selector != nil && len(g.Selector.MatchLabels)+len(g.Selector.MatchExpressions) > maxSelectorTerms {
		errs = append(errs, field.TooMany(path.Child("selector"), len(g.Selector.MatchLabels)+len(g.Selector.MatchExpressions), maxSelectorTerms))
	} else {
		errs = append(errs, metavalidation.ValidateLabelSelector(g.Selector, metavalidation.LabelSelectorValidationOptions{}, path.Child("selector"))...)
	}
	errs = append(errs, validateAmount(path.Child("minimum", "cpu"), g.Minimum.CPU)...)
	errs = append(errs, validateAmount(path.Child("minimum", "memory"), g.Minimum.Memory)...)
	if g.Spread == nil {
		return errs
	}
	if key := path.Child("spread", "key"); g.Spread.Key == "" {
		errs = append(errs, field.Required(key, "name the label to spread over, such as rack"))
	} else {
		errs = append(errs, metavalidation.ValidateLabelName(g.Spread.Key, key)...)
	}
	return append(errs, apivalidation.ValidateNonnegativeField(int64(g.Spread.Max), path.Child("spread", "max"))...)
}

func validateManifests(path *field.Path, manifests []Manifest) field.ErrorList {
	if len(manifests) > maxManifests {
		return field.ErrorList{field.TooMany(path, len(manifests), maxManifests)}
	}
	var errs field.ErrorList
	for i, manifest := range manifests {
		errs = append(errs, validateSpecSecret(path.Index(i).Child("secret"), manifest.Secret)...)
		if manifest.Key != "" {
			errs = append(errs, invalidFor(path.Index(i).Child("key"), manifest.Key, validation.IsConfigMapKey(manifest.Key))...)
		}
	}
	return errs
}

package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The limits of one App.
const (
	maxAppBytes    = 128 << 10
	maxAppPorts    = 100
	maxAppReplicas = 10000
	// The cluster's copy of a Secret is named APP.SECRET.
	maxAppSecretName = validation.DNS1123SubdomainMaxLength - validation.DNS1035LabelMaxLength - 1
)

// Validate returns all that is wrong with the app by itself. Its namespace may be empty.
func (a *App) Validate() field.ErrorList {
	// The name becomes that of a Service.
	errs := apivalidation.ValidateObjectMeta(&a.ObjectMeta, a.Namespace != "", apivalidation.NameIsDNS1035Label, field.NewPath("metadata"))
	spec := field.NewPath("spec")
	if encoded, _ := json.Marshal(a.Spec); len(encoded) > maxAppBytes {
		return append(errs, field.Forbidden(spec, fmt.Sprintf("is longer than %d KiB; move large values into a Secret", maxAppBytes>>10)))
	}
	errs = append(errs, validateLabel(spec.Child("cluster"), a.Spec.Cluster,
		"name the Cluster that runs the app; `muster get clusters -n "+cmp.Or(a.Namespace, "default")+"` lists them")...)
	if replicas := a.Spec.ReplicaCount(); replicas < 0 || replicas > maxAppReplicas {
		errs = append(errs, field.Invalid(spec.Child("replicas"), replicas, validation.InclusiveRangeError(0, maxAppReplicas)))
	}
	if grace := a.Spec.TerminationGracePeriodSeconds; grace != nil {
		errs = append(errs, apivalidation.ValidateNonnegativeField(*grace, spec.Child("terminationGracePeriodSeconds"))...)
	}
	for i, secret := range a.Spec.ImagePullSecrets {
		errs = append(errs, validateAppSecret(spec.Child("imagePullSecrets").Index(i).Child("name"), secret.Name)...)
	}
	return slices.Concat(errs, a.Spec.validateContainers(spec.Child("containers")), validateVolumes(spec.Child("volumes"), a.Spec.Volumes))
}

// ValidateUpdate is Validate, and also refuses a move to another cluster.
func (a *App) ValidateUpdate(old *App) field.ErrorList {
	errs := a.Validate()
	if a.Spec.Cluster != old.Spec.Cluster {
		errs = append(errs, field.Invalid(field.NewPath("spec", "cluster"), a.Spec.Cluster,
			fmt.Sprintf("cannot be changed from %q; delete the App and apply it again, or give the new one another name", old.Spec.Cluster)))
	}
	return errs
}

func validateLabel(path *field.Path, name, ifEmpty string) field.ErrorList {
	if name == "" {
		return field.ErrorList{field.Required(path, ifEmpty)}
	}
	return invalidFor(path, name, validation.IsDNS1123Label(name))
}

func validateAppSecret(path *field.Path, name string) field.ErrorList {
	if len(name) > maxAppSecretName {
		return field.ErrorList{field.TooLong(path, name, maxAppSecretName)}
	}
	return validateSecretName(path, name)
}

func validateAbsolute(path *field.Path, value string) field.ErrorList {
	if !strings.HasPrefix(value, "/") || slices.Contains(strings.Split(value, "/"), "..") {
		return field.ErrorList{field.Invalid(path, value, "must start with / and have no .. in it")}
	}
	return nil
}

func validateVolumes(path *field.Path, volumes []Volume) field.ErrorList {
	var errs field.ErrorList
	for i, volume := range volumes {
		at := path.Index(i)
		errs = append(errs, validateLabel(at.Child("name"), volume.Name, "give the volume a name, such as data")...)
		if slices.ContainsFunc(volumes[:i], func(earlier Volume) bool { return earlier.Name == volume.Name }) {
			errs = append(errs, field.Duplicate(at.Child("name"), volume.Name))
		}
		sources := 0
		if dir := volume.EmptyDir; dir != nil {
			sources++
			if dir.SizeLimit != nil && dir.SizeLimit.Sign() < 0 {
				errs = append(errs, field.Invalid(at.Child("emptyDir", "sizeLimit"), dir.SizeLimit.String(), "must not be negative"))
			}
		}
		if volume.HostPath != nil {
			sources++
			errs = append(errs, validateAbsolute(at.Child("hostPath", "path"), volume.HostPath.Path)...)
		}
		if volume.Secret != nil {
			sources++
			errs = append(errs, validateAppSecret(at.Child("secret", "secretName"), volume.Secret.SecretName)...)
		}
		if claim := volume.PersistentVolumeClaim; claim != nil {
			sources++
			errs = append(errs, invalidFor(at.Child("persistentVolumeClaim", "claimName"), claim.ClaimName, validation.IsDNS1123Subdomain(claim.ClaimName))...)
		}
		if sources != 1 {
			errs = append(errs, field.Invalid(at, volume.Name, "must have exactly one of emptyDir, hostPath, secret and persistentVolumeClaim"))
		}
	}
	return errs
}

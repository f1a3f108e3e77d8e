package api

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

var (
	digestPattern  = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
	versionPattern = regexp.MustCompile(`^v(0|[1-9]\d{0,3})\.(0|[1-9]\d{0,3})\.(0|[1-9]\d{0,3})(-r[1-9]\d{0,3})?$`)
)

// IsDigest reports whether text is sha256: followed by 64 lower-case hexadecimal digits.
func IsDigest(text string) bool { return digestPattern.MatchString(text) }

// validateSiteMeta checks the metadata of a resource that has no namespace.
func validateSiteMeta(meta *metav1.ObjectMeta, name apivalidation.ValidateNameFunc) field.ErrorList {
	return apivalidation.ValidateObjectMeta(meta, false, name, field.NewPath("metadata"))
}

// invalidFor turns the findings of one of Kubernetes' string checks into errors.
func invalidFor(path *field.Path, value string, problems []string) field.ErrorList {
	var errs field.ErrorList
	for _, problem := range problems {
		errs = append(errs, field.Invalid(path, value, problem))
	}
	return errs
}

// validateSecretName checks a reference to a Secret.
func validateSecretName(path *field.Path, name string) field.ErrorList {
	if name == "" {
		return field.ErrorList{field.Required(path, "name a Secret")}
	}
	return invalidFor(path, name, apivalidation.NameIsDNSSubdomain(name, false))
}

// validateSpecSecret is validateSecretName for a spec in effect, which may name a template's copy.
func validateSpecSecret(path *field.Path, name string) field.ErrorList {
	name, _, _ = strings.Cut(name, CopyMark)
	return validateSecretName(path, name)
}

// validateChoice refuses a value that is not among the choices. The empty one stands for a default.
func validateChoice[T ~string](path *field.Path, value T, choices ...T) field.ErrorList {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, value, choices)}
}

// validateKeep checks how many backups or snapshots are kept. Zero stands for a default.
func validateKeep(path *field.Path, keep, most int32) field.ErrorList {
	if keep < 0 || keep > most {
		return field.ErrorList{field.Invalid(path, keep, fmt.Sprintf("must be from 1 to %d", most))}
	}
	return nil
}

func validateAmount(path *field.Path, amount resource.Quantity) field.ErrorList {
	switch {
	case !isInRange(amount):
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, ErrQuantityRange.Error())}
	case amount.Sign() < 0:
		return field.ErrorList{field.Invalid(path, amount.String(), "must not be negative")}
	}
	return nil
}

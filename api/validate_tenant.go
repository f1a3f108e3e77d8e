package api

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// MaxTenantPools is the most Pools, or templates, that a Tenant may name.
const MaxTenantPools = 256

// Validate returns all that is wrong with the tenant by itself. The Pools that it names need not exist yet.
func (t *Tenant) Validate() field.ErrorList {
	errs := validateSiteMeta(&t.ObjectMeta, apivalidation.ValidateNamespaceName)
	spec := field.NewPath("spec")
	if limit := t.Spec.MaxHosts; limit != nil && *limit < 0 {
		errs = append(errs, field.Invalid(spec.Child("maxHosts"), *limit, "must be 0 or more; leave it out for no limit"))
	}
	errs = append(errs, metavalidation.ValidateLabelSelector(t.Spec.HostSelector, metavalidation.LabelSelectorValidationOptions{}, spec.Child("hostSelector"))...)
	errs = append(errs, (&Wipe{Policy: t.Spec.Wipe.Policy, Paths: t.Spec.Wipe.Paths}).validate(spec.Child("wipe"))...)
	errs = append(errs, t.Spec.validateShares(spec)...)
	return slices.Concat(errs, validateNames(spec.Child("pools"), t.Spec.Pools), validateNames(spec.Child("templates"), t.Spec.Templates))
}

func validateNames(list *field.Path, names []string) (errs field.ErrorList) {
	if len(names) > MaxTenantPools {
		return field.ErrorList{field.TooMany(list, len(names), MaxTenantPools)}
	}
	for i, name := range names {
		path := list.Index(i)
		errs = append(errs, invalidFor(path, name, apivalidation.NameIsDNSSubdomain(name, false))...)
		if slices.Contains(names[:i], name) {
			errs = append(errs, field.Duplicate(path, name))
		}
	}
	return errs
}

func (s *TenantSpec) validateShares(path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if limit := s.MaxAddresses; limit != nil && *limit < 0 {
		errs = append(errs, field.Invalid(path.Child("maxAddresses"), *limit, "must be 0 or more; leave it out for the default"))
	}
	if limit := s.MaxObjects; limit != nil && *limit < 0 {
		errs = append(errs, field.Invalid(path.Child("maxObjects"), *limit, "must be 0 or more; leave it out for the default"))
	}
	errs = append(errs, validateByteLimit(path.Child("maxBytes"), s.MaxBytes)...)
	return append(errs, validateByteLimit(path.Child("maxSnapshotBytes"), s.MaxSnapshotBytes)...)
}

func validateByteLimit(path *field.Path, limit *resource.Quantity) field.ErrorList {
	if limit == nil {
		return nil
	}
	errs := validateAmount(path, *limit)
	if len(errs) == 0 && limit.MilliValue()%1000 != 0 {
		errs = append(errs, field.Invalid(path, limit.String(), "must be whole bytes; m stands for thousandths, and Mi for mebibytes"))
	}
	return errs
}

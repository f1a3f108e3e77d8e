package api

import (
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func (s *TenantSpec) validateShares(path *field.Path) field.ErrorList {
	var errs field.ErrorList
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

func validateAmount(path *field.Path, amount resource.Quantity) field.ErrorList {
	switch {
	case !isInRange(amount):
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, ErrQuantityRange.Error())}
	case amount.Sign() < 0:
		return field.ErrorList{field.Invalid(path, amount.String(), "must not be negative")}
	}
	return nil
}

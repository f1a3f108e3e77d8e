package apiserver

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/manager/record"
)

func secrets() kind {
	secretType := func(s *corev1.Secret) string { return string(s.Type) }
	return &resource[*corev1.Secret]{
		version: corev1.SchemeGroupVersion, table: record.Secrets, list: &corev1.SecretList{}, namespaced: true,
		prepare: prepareSecret, validate: validateSecret,
		selectable: map[string]func(*corev1.Secret) string{"type": secretType},
		columns: []column[*corev1.Secret]{
			nameColumn[*corev1.Secret](),
			{name: "Type", cell: secretType},
			{name: "Data", cell: func(s *corev1.Secret) string { return strconv.Itoa(len(s.Data)) }},
			ageColumn[*corev1.Secret](),
		},
	}
}

func prepareSecret(_ context.Context, secret, _ *corev1.Secret) {
	secret.Type = cmp.Or(secret.Type, corev1.SecretTypeOpaque)
	for key, value := range secret.StringData {
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		secret.Data[key] = []byte(value)
	}
	secret.StringData = nil
}

func validateSecret(secret, old *corev1.Secret) field.ErrorList {
	errs := apivalidation.ValidateObjectMeta(&secret.ObjectMeta, true, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	data := field.NewPath("data")
	size := 0
	for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
		for _, problem := range validation.IsConfigMapKey(key) {
			errs = append(errs, field.Invalid(data.Key(key), key, problem))
		}
		size += len(secret.Data[key])
	}
	if size > corev1.MaxSecretSize {
		errs = append(errs, field.TooLong(data, "", corev1.MaxSecretSize))
	}
	if old == nil {
		return errs
	}
	errs = append(errs, apivalidation.ValidateImmutableField(secret.Type, old.Type, field.NewPath("type"))...)
	if ptr.Deref(old.Immutable, false) && (!ptr.Deref(secret.Immutable, false) || !equality.Semantic.DeepEqual(secret.Data, old.Data)) {
		errs = append(errs, field.Forbidden(data, "the Secret is immutable; create one with another name, or delete this one while nothing uses it"))
	}
	return errs
}

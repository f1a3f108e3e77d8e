package api

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	maxWaves     = 32
	maxLocked    = 256
	maxIssuerURL = 200
)

var zonePattern = regexp.MustCompile(`^([A-Z][\w+-]{0,30}(/[A-Z][\w+-]{0,30}){0,2})?$`)

// ownOnly are the fields that only a Cluster can set, and no template can lock.
var ownOnly = []string{"template", "paused", "rollout.reboot", "maintenance.openUntil"}

// Validate returns all that is wrong with the template by itself.
func (t *ClusterTemplate) Validate() field.ErrorList {
	spec := field.NewPath("spec")
	errs := validateSiteMeta(&t.ObjectMeta, apivalidation.NameIsDNSLabel)
	if t.Spec.SecretNamespace != "" {
		errs = append(errs, invalidFor(spec.Child("secretNamespace"), t.Spec.SecretNamespace, apivalidation.ValidateNamespaceName(t.Spec.SecretNamespace, false))...)
	}
	// What a template leaves out, its Clusters must give.
	completed := &Cluster{Spec: t.Spec.Cluster}
	if completed.Spec.ControlPlane.Count == 0 {
		completed.Spec.ControlPlane.Count = 1
	}
	errs = slices.Concat(errs, completed.validateSpec(spec.Child("cluster")), t.Spec.Cluster.validateSecretNames(spec.Child("cluster")))
	for path := range t.Spec.Cluster.Settings(nil) {
		if IsOwnOnly(path) {
			errs = append(errs, field.Forbidden(spec.Child("cluster", path), "only a Cluster can set this; take it out"))
		}
	}
	return slices.Concat(errs, t.Spec.validateLocked(spec.Child("locked")), validateWaves(spec.Child("rollout", "waves"), t.Spec.Rollout.Waves))
}

// IsOwnOnly reports whether the field at a path is a Cluster's own, whatever is locked.
func IsOwnOnly(path string) bool {
	return slices.Contains(ownOnly, path) || strings.HasSuffix(path, ".removeFirst")
}

func (s *ClusterTemplateSpec) validateLocked(list *field.Path) (errs field.ErrorList) {
	if len(s.Locked) > maxLocked {
		return field.ErrorList{field.TooMany(list, len(s.Locked), maxLocked)}
	}
	for i, path := range s.Locked {
		switch steps := strings.Split(path, "."); {
		case typeAt(steps) == nil:
			errs = append(errs, field.Invalid(list.Index(i), path,
				"must be a field of spec.cluster, such as version or workers.general.selector. A map, a list, a selector or a window can only be locked whole"))
		case IsOwnOnly(path):
			errs = append(errs, field.Invalid(list.Index(i), path, "is always a Cluster's own; take it out"))
		case len(steps) > 1 && steps[0] == "workers" && s.Cluster.Worker(steps[1]) == nil:
			errs = append(errs, field.Invalid(list.Index(i), path, "names a group that spec.cluster lacks; correct one of the two"))
		}
	}
	return errs
}

func validateWaves(list *field.Path, waves []Wave) (errs field.ErrorList) {
	if len(waves) > maxWaves {
		return field.ErrorList{field.TooMany(list, len(waves), maxWaves)}
	}
	for i, wave := range waves {
		at := list.Index(i)
		errs = slices.Concat(errs,
			invalidFor(at.Child("name"), wave.Name, validation.IsDNS1123Label(wave.Name)),
			metavalidation.ValidateLabelSelector(wave.Selector, metavalidation.LabelSelectorValidationOptions{}, at.Child("selector")),
			apivalidation.ValidateNonnegativeField(int64(wave.AtOnce), at.Child("atOnce")),
			validateDelay(at.Child("soak"), wave.Soak, time.Second))
		if slices.ContainsFunc(waves[:i], func(earlier Wave) bool { return earlier.Name == wave.Name }) {
			errs = append(errs, field.Duplicate(at.Child("name"), wave.Name))
		}
		if selector := wave.Selector; i < len(waves)-1 && (selector == nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0) {
			errs = append(errs, field.Required(at.Child("selector"), "without one this wave takes every cluster, and leaves none for the next; give it one, or put it last"))
		}
	}
	return errs
}

// validateSecretNames keeps a user from naming the copy that a template has of a Secret.
func (s *ClusterSpec) validateSecretNames(spec *field.Path) (errs field.ErrorList) {
	s.EachSecretName(func(name *string) {
		if IsTemplateSecret(*name) && len(errs) == 0 {
			errs = append(errs, field.Invalid(spec, *name, "is no name of a Secret; leave out the "+CopyMark+" and what follows"))
		}
	})
	return errs
}

func (s *ClusterSpec) validateFleet(spec *field.Path) (errs field.ErrorList) {
	if window := s.Maintenance.Window; window != nil {
		errs = window.validate(spec.Child("maintenance", "window"))
	}
	for name, group := range map[string]*HostGroup{"controlPlane": &s.ControlPlane, "gateways": &s.Gateways.HostGroup} {
		if group.Autoscale != nil {
			errs = append(errs, field.Forbidden(spec.Child(name, "autoscale"), "only a group of workers scales by its pods; take it out"))
		}
	}
	for i, group := range s.Workers {
		if group.Autoscale != nil {
			errs = append(errs, group.Autoscale.validate(spec.Child("workers").Index(i).Child("autoscale"))...)
		}
	}
	if at := s.ServiceAccounts.PublishAt; at != "" {
		if _, both := s.ExtraArgs.APIServer["service-account-issuer"]; both {
			errs = append(errs, field.Forbidden(spec.Child("serviceAccounts", "publishAt"), "spec.extraArgs.apiServer sets service-account-issuer too; take one of them out"))
		}
		parsed, err := url.Parse(at)
		if err != nil || parsed.Scheme != "https" || parsed.Host == "" || parsed.User != nil || len(at) > maxIssuerURL || strings.ContainsAny(at, "?#, \n\t") {
			errs = append(errs, field.Invalid(spec.Child("serviceAccounts", "publishAt"), field.OmitValueType{},
				fmt.Sprintf("must be an https URL of at most %d bytes, without a login or a query, such as https://muster.example.com", maxIssuerURL)))
		}
	}
	return errs
}

func (a *Autoscale) validate(at *field.Path) field.ErrorList {
	errs := append(apivalidation.ValidateNonnegativeField(int64(a.Min), at.Child("min")), validateDelay(at.Child("shrinkAfter"), a.ShrinkAfter, time.Second)...)
	if a.Max < max(a.Min, 1) {
		errs = append(errs, field.Invalid(at.Child("max"), a.Max, "must be 1 or more, and no less than min"))
	}
	return errs
}

func (w *Window) validate(at *field.Path) (errs field.ErrorList) {
	if len(w.Days) > len(Weekdays) {
		return field.ErrorList{field.TooMany(at.Child("days"), len(w.Days), len(Weekdays))}
	}
	for i, day := range w.Days {
		if !slices.Contains(Weekdays, day) {
			errs = append(errs, field.NotSupported(at.Child("days").Index(i), day, Weekdays))
		}
	}
	const hours = `must be hours and minutes, such as "02:00"`
	from, err := timeOfDay(w.From)
	if err != nil || from == 24*time.Hour {
		errs = append(errs, field.Invalid(at.Child("from"), w.From, hours))
	} else if to, err := timeOfDay(w.To); err != nil {
		errs = append(errs, field.Invalid(at.Child("to"), w.To, hours))
	} else if to == from {
		errs = append(errs, field.Invalid(at.Child("to"), w.To, `must differ from from; a whole day is from "00:00" to "24:00"`))
	}
	if _, err := w.Location(); err != nil {
		errs = append(errs, field.Invalid(at.Child("timeZone"), w.TimeZone, "must name a time zone, such as Europe/Zurich or UTC"))
	}
	return errs
}

package apiserver

import (
	"context"
	"net/http"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/warning"
)

// The library either refuses unknown fields before validation has run, or only warns of them. To report every fault at
// once, a strict request is served as a lenient one whose warnings are kept, and validation turns them into errors.

var decodingWarning = regexp.MustCompile(`^(?:unknown|duplicate) field "(.*)"$|key ".*" already set in map`)

type unknownFields struct {
	// request is the context whose recorder takes all other warnings.
	request  context.Context
	warnings []string
}

type unknownFieldsKey struct{}

// collectUnknownFields makes a write strict unless it asks not to be.
func collectUnknownFields(r *http.Request) *http.Request {
	const parameter = "fieldValidation"
	query := r.URL.Query()
	isWrite := r.Method == http.MethodPost || r.Method == http.MethodPut || r.Method == http.MethodPatch
	if asked := query.Get(parameter); !isWrite || asked != "" && asked != metav1.FieldValidationStrict {
		return r
	}
	collected := &unknownFields{request: r.Context()}
	r = r.Clone(warning.WithWarningRecorder(context.WithValue(r.Context(), unknownFieldsKey{}, collected), collected))
	// Server-side apply refuses unknown fields by its schema, and finds duplicate keys only after validation.
	if r.Header.Get("Content-Type") == "application/apply-patch+yaml" {
		query.Set(parameter, metav1.FieldValidationStrict)
	} else {
		query.Set(parameter, metav1.FieldValidationWarn)
	}
	r.URL.RawQuery = query.Encode()
	return r
}

func (u *unknownFields) AddWarning(agent, text string) {
	if !decodingWarning.MatchString(text) {
		warning.AddWarning(u.request, agent, text)
	} else if len(u.warnings) <= mostFaults && !slices.Contains(u.warnings, text) {
		u.warnings = append(u.warnings, text)
	}
}

func unknownFieldErrors(ctx context.Context, resource string) field.ErrorList {
	collected, _ := ctx.Value(unknownFieldsKey{}).(*unknownFields)
	if collected == nil {
		return nil
	}
	var errs field.ErrorList
	for _, text := range collected.warnings {
		path := decodingWarning.FindStringSubmatch(text)[1]
		errs = append(errs, field.Forbidden(field.NewPath(path), text+"; `kubectl explain "+resource+" --recursive` lists the fields"))
	}
	return errs
}

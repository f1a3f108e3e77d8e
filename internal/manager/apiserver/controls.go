package apiserver

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// validateText refuses control characters in every field of every kind, since any client may print them. old may be a nil pointer.
// What it holds already is let through, so that an object from before this rule can still be changed and deleted.
func validateText(object, old runtime.Object) (errs field.ErrorList) {
	const enough = 8
	stored := map[string]bool{}
	findControls(nil, reflect.ValueOf(old), inLines, func(_ *field.Path, value string, _ rune) { stored[value] = true })
	findControls(nil, reflect.ValueOf(object), inLines, func(path *field.Path, value string, control rune) {
		if !stored[value] && len(errs) < enough {
			// The value is not repeated: it may be a password.
			errs = append(errs, field.Invalid(path, field.OmitValueType{},
				fmt.Sprintf("holds the control character %U, which would act on its reader's terminal; take it out", control)))
		}
	})
	slices.SortFunc(errs, func(a, b *field.Error) int { return strings.Compare(a.Field, b.Field) })
	return errs
}

// escapeLastApplied keeps validateText from refusing kubectl's copy of a valid object. That is JSON, in which kubectl escapes only
// the characters below space, while a Secret's stringData may hold any. Escaping the others leaves its meaning as it is. old is nil on creation.
func escapeLastApplied(object, old store.Object) {
	const key = corev1.LastAppliedConfigAnnotation
	isRaw := func(r rune) bool { return r >= '\x7f' && text.IsControl(r) }
	applied := object.GetAnnotations()[key]
	if old != nil && old.GetAnnotations()[key] == applied || !strings.ContainsFunc(applied, isRaw) || !json.Valid([]byte(applied)) {
		return
	}
	var escaped strings.Builder
	for _, r := range applied {
		if !isRaw(r) {
			escaped.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	object.GetAnnotations()[key] = escaped.String()
}

// inLines is what most fields may not hold.
func inLines(r rune) bool { return text.IsControl(r) && r != '\n' && r != '\t' }

// inArguments is for what goes to a container as it is, and may well want an escape. DEL and C1 would make every list with it fail to print as YAML.
func inArguments(r rune) bool { return unicode.IsControl(r) && r >= '\x7f' }

// refusedIn has the fields whose rule is not inLines.
var refusedIn = map[reflect.Type]map[string]func(rune) bool{
	reflect.TypeFor[corev1.Secret](): {"type": text.IsControl},
	reflect.TypeFor[api.Container](): {"command": inArguments, "args": inArguments},
	reflect.TypeFor[api.EnvVar]():    {"value": inArguments},
}

// findControls calls found for each string under value, but for the status, that holds a refused character.
func findControls(path *field.Path, value reflect.Value, refused func(rune) bool, found func(path *field.Path, value string, control rune)) {
	switch value.Kind() {
	case reflect.String:
		for _, r := range strings.ReplaceAll(value.String(), "\r\n", "\n") {
			if refused(r) {
				found(path, value.String(), r)
				return
			}
		}
	case reflect.Pointer:
		findControls(path, value.Elem(), refused, found)
	case reflect.Slice:
		for i := 0; i < value.Len() && value.Type().Elem().Kind() != reflect.Uint8; i++ {
			findControls(path.Index(i), value.Index(i), refused, found)
		}
	case reflect.Map:
		for key, inner := range value.Seq2() {
			at := path.Key(text.Line(key.String()))
			findControls(at, key, text.IsControl, found)
			findControls(at, inner, refused, found)
		}
	case reflect.Struct:
		for name, inner := range store.JSONFields(value.Type()) {
			rule := refusedIn[value.Type()][name]
			if rule == nil {
				rule = refused
			}
			if path != nil || name != "status" {
				findControls(path.Child(name), value.FieldByIndex(inner.Index), rule, found)
			}
		}
	default:
	}
}

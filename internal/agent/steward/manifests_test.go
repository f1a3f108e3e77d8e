package steward

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func TestManifestReadsAlikeHoweverItWasSaved(t *testing.T) {
	const clean = "---\n# add-ons\napiVersion: v1\nkind: Namespace\nmetadata: {name: a}\n---\n---\napiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Namespace, metadata: {name: b}}\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for form, text := range map[string]string{"clean": clean, "BOM": "\ufeff" + clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "UTF-16": utf16} {
		objects, err := parseManifest([]byte(text))
		if err != nil || len(objects) != 2 || objects[0].GetName() != "a" || objects[1].GetName() != "b" {
			t.Errorf("%s: %v, %v", form, objects, err)
		}
	}
}

func TestManifestErrorsRepeatNoValue(t *testing.T) {
	for _, text := range []string{"password: [hunter2", "password: hunter2", "hunter2"} {
		if _, err := parseManifest([]byte(text)); err == nil || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), "document 1") {
			t.Errorf("%q gave %v", text, err)
		}
	}
	invalid := apierrors.NewInvalid(schema.GroupKind{Kind: "Secret"}, "s", field.ErrorList{field.Invalid(field.NewPath("data"), "hunter2", "bad")})
	for _, err := range []error{invalid, apierrors.NewBadRequest("cannot read hunter2")} {
		if said := withoutValues(err); strings.Contains(said, "hunter2") {
			t.Errorf("the status would say %q", said)
		}
	}
}

package admission

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// checkFormat refuses a field that some manager would drop: one whose tag `since` names a format that the site has not reached.
func checkFormat(view store.View, kind *store.Kind, after store.Object) error {
	if after == nil || view.Format() >= store.Format {
		return nil
	}
	resource := api.GroupVersion.WithResource(kind.Name).GroupResource()
	if err := record.AwaitsFormat(view, kind.Since); err != nil {
		return forbidden(resource, after.GetName(), "%w", err)
	}
	if err := checkFields(view, nil, reflect.ValueOf(after)); err != nil {
		return forbidden(resource, after.GetName(), "%w", err)
	}
	return nil
}

func checkFields(view store.View, path *field.Path, value reflect.Value) (err error) {
	switch value.Kind() {
	case reflect.Pointer:
		return checkFields(view, path, value.Elem())
	case reflect.Slice:
		for i := 0; i < value.Len() && value.Type().Elem().Kind() != reflect.Uint8; i++ {
			err = cmp.Or(err, checkFields(view, path.Index(i), value.Index(i)))
		}
	case reflect.Map:
		for key, member := range value.Seq2() {
			err = cmp.Or(err, checkFields(view, path.Key(fmt.Sprint(key)), member))
		}
	case reflect.Struct:
		fields := store.JSONFields(value.Type())
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			member := value.FieldByIndex(fields[name].Index)
			// The status is the controllers', and no reason to refuse a user.
			if !isSet(member) || path == nil && name == "status" {
				continue
			}
			since, _ := strconv.Atoi(fields[name].Tag.Get("since"))
			if waits := record.AwaitsFormat(view, since); waits != nil {
				return fmt.Errorf("%s: %w", path.Child(name), waits)
			}
			err = cmp.Or(err, checkFields(view, path.Child(name), member))
		}
	default:
	}
	return err
}

func isSet(value reflect.Value) bool {
	if kind := value.Kind(); kind == reflect.Slice || kind == reflect.Map {
		return value.Len() > 0
	}
	return !value.IsZero()
}

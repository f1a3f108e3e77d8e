package manifest

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	sizeInBytes = regexp.MustCompile(`(?i)^(\d{1,9}(?:\.\d{1,9})?) *([kmgt])i?b?$`)
	daysOrWeeks = regexp.MustCompile(`(?i)^(\d{1,4}) *(?:(d|days?)|w|weeks?)$`)
)

// advice says what to write in place of a value that a field of this type cannot take.
func advice(t reflect.Type, path string, value any) string {
	text, isText := value.(string)
	switch t {
	case reflect.TypeFor[resource.Quantity]():
		if size := sizeInBytes.FindStringSubmatch(text); size != nil && !strings.HasSuffix(path, "cpu") {
			return fmt.Sprintf("must be a quantity; write %s%si", size[1], strings.ToUpper(size[2]))
		}
		return "must be a quantity, such as 4 or 500m for processors and 64Gi for a size"
	case reflect.TypeFor[metav1.Duration]():
		if span := daysOrWeeks.FindStringSubmatch(text); span != nil {
			days, _ := strconv.Atoi(span[1])
			if span[2] == "" {
				days *= 7
			}
			return fmt.Sprintf("must be a duration in h, m or s; write %dh", 24*days)
		}
		return "must be a duration in h, m or s, such as 90s, 10m or 24h"
	case reflect.TypeFor[metav1.Time](), reflect.TypeFor[metav1.MicroTime]():
		return "must be a time, such as 2026-01-31T12:00:00Z"
	case reflect.TypeFor[[]byte]():
		return "must be base64; plain text goes under stringData"
	}
	switch t.Kind() {
	case reflect.String:
		return adviceForText(path, value)
	case reflect.Bool:
		return "must be true or false, without quotes"
	case reflect.Int, reflect.Int32, reflect.Int64:
		if _, err := strconv.ParseInt(text, 10, t.Bits()); isText && err == nil {
			return "must be a number; drop the quotes"
		}
		return fmt.Sprintf("must be a whole number that fits %d bits, such as 3", t.Bits())
	case reflect.Slice:
		return `must be a list; begin each item with "- ", or put them in [ ]`
	case reflect.Struct, reflect.Map:
		return "must be a mapping, with a key: value for each entry"
	default:
		return "must be of the type " + t.Name()
	}
}

func adviceForText(path string, value any) string {
	switch value.(type) {
	case json.Number:
		if path == "spec.version" {
			return "must name a Release in full, such as v1.34.3; `muster get releases` lists them"
		}
		return "must be text, and is read as a number; put it in quotes"
	case bool:
		return "must be text, and YAML reads words like yes, no, on and off as true or false; put it in quotes"
	}
	return "must be text, and is a list or a mapping; if it holds a colon or brackets, put it in quotes"
}

package fleet

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/muster/muster/internal/protocol"
)

// fill gives a value every field, and one element in each list and map. Each string is "@".
func fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString("@")
	case reflect.Int, reflect.Int32, reflect.Int64:
		v.SetInt(1)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case reflect.Map:
		element := reflect.New(v.Type().Elem()).Elem()
		fill(element)
		v.Set(reflect.MakeMap(v.Type()))
		key := reflect.New(v.Type().Key()).Elem()
		if key.Kind() == reflect.String {
			key.SetString("a")
		}
		v.SetMapIndex(key, element)
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				fill(v.Field(i))
			}
		}
	}
}

// longStrings returns the paths of those in a JSON value.
func longStrings(path string, value any) (paths []string) {
	switch value := value.(type) {
	case string:
		if len(value) > 4<<10 {
			return []string{path}
		}
	case []any:
		for _, element := range value {
			paths = append(paths, longStrings(path, element)...)
		}
	case map[string]any:
		for name, member := range value {
			paths = append(paths, longStrings(path+"."+name, member)...)
		}
	}
	return paths
}

// Each @ of the input stands for a long text.
func FuzzAReportIsBoundedAtOnce(f *testing.F) {
	var full protocol.Report
	fill(reflect.ValueOf(&full).Elem())
	seed, err := json.Marshal(protocol.Up{Report: &full})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(seed))
	f.Add(`{"report":{"facts":{"cpu":"8","memory":"1Ti","disks":[{"name":"@","size":"-1"}],"nics":[{"name":"@","mac":"02-00-00-00-00-0A"}]},"addresses":["10.0.0.1/24"],"network":{"own":["10.0.0.1","fe80::1%@"]}}}`)
	f.Add(`{"report":{"progress":{"step":"é@","problem":"\u202e@"},"cluster":{"load":{"pending":[{"count":1,"key":"@"}]},"nodes":[{"why":"@"}]}}}`)
	f.Fuzz(func(t *testing.T, input string) {
		input = strings.Replace(input, "@", strings.Repeat("x", 5<<10), 200)
		var up protocol.SizedUp
		if json.Unmarshal([]byte(input), &up) != nil || up.Report == nil {
			return
		}
		once, err := json.Marshal(boundReport(up.Report))
		if err != nil {
			t.Fatal(err)
		}
		var tree any
		_ = json.Unmarshal(once, &tree)
		if paths := longStrings("report", tree); len(paths) > 0 {
			t.Errorf("these are not bounded: %v", paths)
		}
		if twice, _ := json.Marshal(boundReport(up.Report)); !bytes.Equal(once, twice) {
			t.Errorf("%.3000s\nis then bounded to\n%.3000s", once, twice)
		}
	})
}

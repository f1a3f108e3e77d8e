package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

func FuzzALogEntryParsesBack(f *testing.F) {
	plain, sealed := NewTable[metav1.PartialObjectMetadata](Kind{Name: "p"}).Kind, NewTable[metav1.PartialObjectMetadata](Kind{Name: "s", Sealed: true}).Kind
	c, err := newCodec([]*Kind{plain, sealed}, make([]byte, KeySize))
	if err != nil {
		f.Fatal(err)
	}
	pack := func(path string, with *sealer, format int, revision uint64, plain []byte) []byte {
		value := pack(path, with, format, plain)
		stamp(path, value, revision)
		return value
	}
	long := append(bytes.Repeat([]byte(" "), deflateAbove), "{}"...)
	f.Add(logEntry{commit: 7, writes: []write{{"p/a", pack("p/a", nil, 1, 3, []byte(`{"metadata":{"name":"a"}}`))}, {"p/b", []byte{}}}}.encode())
	f.Add(logEntry{commit: 8, writes: []write{{"p/a", pack("p/a", nil, Format, 4, long)}, {"s/a", pack("s/a", c.newest(), Format, 5, []byte("{}"))}}}.encode())
	f.Fuzz(func(t *testing.T, stored []byte) {
		entry, err := parseLogEntry(stored)
		if err != nil {
			return
		}
		if again, err := parseLogEntry(entry.encode()); err != nil || !reflect.DeepEqual(again, entry) {
			t.Errorf("%+v becomes %+v, %v", entry, again, err)
		}
		for _, w := range entry.writes {
			if read, err := c.unpack(w.Path, w.Value); err == nil && (read.object == nil) != (len(w.Value) == 0) {
				t.Errorf("%+v is read as %+v", w, read)
			}
		}
	})
}

func FuzzUnknownFieldsAreKeptAndChangeNoKnownOne(f *testing.F) {
	type part struct {
		Name string `json:"name,omitempty"`
		Size int    `json:"size,omitempty"`
	}
	type whole struct {
		Inner   part            `json:"inner,omitzero"`
		Pointer *part           `json:"pointer,omitempty"`
		List    []part          `json:"list,omitempty"`
		Map     map[string]part `json:"map,omitempty"`
	}
	f.Add(`{"new":1,"inner":{"new":[2]},"pointer":{"name":"a","new":3}}`, `{"pointer":{"name":"b"}}`)
	f.Add(`{"list":[{"name":"a","new":1},{"size":1,"new":2}],"map":{"a":{"new":3}}}`, `{"list":[{"size":1},{"name":"a","size":2}],"map":{"a":{}}}`)
	shape := reflect.TypeFor[whole]()
	f.Fuzz(func(t *testing.T, stored, wanted string) {
		var was, next, got whole
		if utiljson.Unmarshal([]byte(stored), &was) != nil || utiljson.Unmarshal([]byte(wanted), &next) != nil {
			return
		}
		encoded, _ := json.Marshal(next)
		kept, err := keepUnknown(shape, []byte(stored), encoded)
		if errors.Is(err, ErrUnknownFields) {
			return
		}
		err = cmp.Or(err, utiljson.Unmarshal(kept, &got))
		if again, _ := json.Marshal(got); err != nil || !bytes.Equal(again, encoded) {
			t.Fatalf("%s is stored as %s, %v", encoded, kept, err)
		}
		before, _ := decodeTree([]byte(stored))
		after, _ := decodeTree(kept)
		members, _ := before.(map[string]any)
		for name, value := range members {
			if membersOf(shape)(name) == nil && !reflect.DeepEqual(after.(map[string]any)[name], value) {
				t.Errorf("%s has lost %q", kept, name)
			}
		}
	})
}

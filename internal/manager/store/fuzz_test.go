package store

import (
	"bytes"
	"reflect"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

var errNoProtobuf = errors.New("the request is not valid protobuf; send the object as JSON")

// CheckProtobuf holds an object in Kubernetes' protobuf envelope to the bounds that JSON has, before it is decoded.
// model points to a value of the type that it must have.
func CheckProtobuf(model any, encoded []byte) error {
	var envelope runtime.Unknown
	if rest, found := bytes.CutPrefix(encoded, []byte("k8s\x00")); !found || envelope.Unmarshal(rest) != nil {
		return errNoProtobuf
	}
	t := pointee(reflect.TypeOf(model))
	if envelope.Kind != "" && envelope.Kind != t.Name() {
		return fmt.Errorf("the request holds a %.63q, which this path does not take", envelope.Kind)
	}
	return (&wire{items: map[string]int{}}).visit(t, nil, envelope.Raw)
}

// wire counts what a decoder would build.
type wire struct {
	costs
	// items are by the list's path, since a decoder joins the lists of a message that comes twice.
	items map[string]int
}

func (w *wire) visit(t reflect.Type, path *field.Path, message []byte) error {
	for len(message) > 0 {
		number, form, length := protowire.ConsumeField(message)
		// The decoder takes any field of a map's entry for a length, and lets that reach past the entry.
		if length < 0 || t.Kind() == reflect.Map && form != protowire.BytesType {
			return errNoProtobuf
		}
		_, _, tag := protowire.ConsumeTag(message)
		value := message[tag:length]
		if message = message[length:]; t.Kind() == reflect.Map {
			continue
		}
		if w.values++; w.values > mostValues {
			return fmt.Errorf("an object may have at most %d values; split it", mostValues)
		}
		if form == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
			if err := w.visitField(t, path, number, value); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *wire) visitField(t reflect.Type, path *field.Path, number protowire.Number, value []byte) error {
	if t == reflect.TypeFor[metav1.FieldsV1]() {
		w.Decoder = json.NewDecoder(bytes.NewReader(value))
		w.UseNumber()
		if fault, found := errors.AsType[*field.Error](w.costs.visit(nil, path, 0)); found {
			return fault
		}
		return nil
	}
	for declared := range t.Fields() {
		_, tag, _ := strings.Cut(declared.Tag.Get("protobuf"), ",")
		if own, _, _ := strings.Cut(tag, ","); own != strconv.Itoa(int(number)) {
			continue
		}
		name, _, _ := strings.Cut(declared.Tag.Get("json"), ",")
		inner, at := pointee(declared.Type), path.Child(name)
		if inner.Kind() == reflect.Slice {
			if w.items[at.String()]++; w.items[at.String()] > mostItems {
				return field.Forbidden(at, fmt.Sprintf("a list may have at most %d items", mostItems))
			}
			inner = pointee(inner.Elem())
		}
		if inner.Kind() == reflect.Struct || inner.Kind() == reflect.Map {
			return w.visit(inner, at, value)
		}
		break
	}
	return nil
}

package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/api"
)

// No valid resource comes near these. Beyond them, decoding or merging costs far more than the text's size suggests.
const (
	mostValues = 50_000
	mostItems  = 2000
	mostDepth  = 64
	// mostExpanded is the most bytes that a YAML document's aliases may stand for.
	mostExpanded = 4 << 20
)

var quantityType = reflect.TypeFor[resource.Quantity]()

// costs reads JSON token by token. So it builds nothing, and sees each of a key's repetitions, as a decoder will.
type costs struct {
	*json.Decoder
	values int
}

// costly returns the first thing in JSON that is not safe to decode as t, or nil. t is nil where the type is unknown.
func costly(t reflect.Type, path *field.Path, encoded []byte) *field.Error {
	c := &costs{Decoder: json.NewDecoder(bytes.NewReader(encoded))}
	c.UseNumber()
	// What is no JSON is the decoder's to refuse.
	fault, _ := errors.AsType[*field.Error](c.visit(t, path, 0))
	return fault
}

func (c *costs) visit(t reflect.Type, path *field.Path, depth int) error {
	token, err := c.Token()
	if err != nil {
		return err
	}
	if c.values++; c.values > mostValues || depth > mostDepth {
		return field.Forbidden(path, fmt.Sprintf("an object may have at most %d values, nested %d deep; split it, or move large values into a Secret", mostValues, mostDepth))
	}
	switch token := token.(type) {
	case string:
		return checkQuantity(t, path, token)
	case json.Number:
		return checkQuantity(t, path, token.String())
	case json.Delim:
		return c.visitMembers(t, path, depth, token == '{')
	}
	return nil
}

func (c *costs) visitMembers(t reflect.Type, path *field.Path, depth int, isMapping bool) error {
	for i := 0; c.More(); i++ {
		var step json.Token = fmt.Sprint(i)
		var err error
		if isMapping {
			step, err = c.Token()
		} else if i == mostItems {
			err = field.Forbidden(path, fmt.Sprintf("a list may have at most %d items", mostItems))
		}
		if err != nil {
			return err
		}
		var inner reflect.Type
		var at *field.Path
		if key, _ := step.(string); t != nil {
			inner, at = descend(t, path, key)
		}
		if err := c.visit(inner, cmp.Or(at, path), depth+1); err != nil {
			return err
		}
	}
	_, err := c.Token()
	return err
}

func checkQuantity(t reflect.Type, path *field.Path, text string) error {
	if t == nil || pointee(t) != quantityType {
		return nil
	}
	if _, err := api.ParseQuantity(strings.TrimSpace(text)); errors.Is(err, api.ErrQuantityRange) {
		return field.Invalid(path, fmt.Sprintf("%.40s", text), err.Error())
	}
	return nil
}

// FaultsOfMove is FaultsAt for a JSON patch that moves or copies a value, which would let any text into a quantity unseen.
func FaultsOfMove(model any, from, to string) field.ErrorList {
	source, _ := locate(model, from)
	if target, path := locate(model, to); target != nil && source != target {
		return field.ErrorList{field.Forbidden(path, "a value cannot be moved or copied here from a field of another type; use add or replace")}
	}
	return nil
}

// CheckYAML refuses text that would take far more memory than its size suggests, before it is turned into JSON.
func CheckYAML(text []byte) error {
	if json.Valid(text) {
		if fault := costly(nil, nil, text); fault != nil {
			return errors.New(fault.Detail)
		}
		return nil
	}
	// Each node of a document comes with one of these. Those in strings count too, but JSON has no such limit.
	marks := 0
	for _, mark := range []string{"\n", "\r", "\u0085", "\u2028", "\u2029", ",", "[", "{", "- ", "? ", "-\t", "?\t"} {
		marks += bytes.Count(text, []byte(mark))
	}
	switch {
	case !utf8.Valid(text):
		return errors.New("the YAML must be in UTF-8")
	case marks > 4*mostValues:
		return errors.New("the YAML has too many lines and items; send the object as JSON, or split it")
	case !bytes.Contains(text, []byte("&")) || !bytes.Contains(text, []byte("*")):
		return nil
	}
	var root yaml.Node
	if err := yaml.Unmarshal(text, &root); err != nil {
		return err
	}
	return checkAliases(&root)
}

// checkAliases bounds what aliases stand for in bytes. The parsers only count them.
func checkAliases(root *yaml.Node) error {
	const nodeBytes = 64
	expanded := 0
	var visit func(node *yaml.Node, inAlias bool) bool
	visit = func(node *yaml.Node, inAlias bool) bool {
		if inAlias {
			expanded += nodeBytes + len(node.Value)
		}
		if expanded > mostExpanded || node.Alias != nil && !visit(node.Alias, true) {
			return false
		}
		for _, inner := range node.Content {
			if !visit(inner, inAlias) {
				return false
			}
		}
		return true
	}
	if !visit(root, false) {
		return fmt.Errorf("the YAML cannot be read: its aliases stand for more than %d MiB; use fewer, or repeat less with them", mostExpanded>>20)
	}
	return nil
}

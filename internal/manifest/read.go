// Package manifest reads resources as people write them, and refuses what could be taken in two ways or cannot be what was meant.
// The commands and the manager share it, so both say the same.
package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"
)

// Document is one object of a file.
type Document struct {
	Identity
	File string
	// Line is where the object begins, or the List that holds it.
	Line int
	JSON []byte
}

// Identity is as much of an object as names or selects it.
type Identity struct {
	metav1.TypeMeta `json:",inline"`

	Metadata struct {
		Name      string `json:"name,omitempty"`
		Namespace string `json:"namespace,omitempty"`
		// Labels are raw, so that Faults can say what is wrong with them.
		Labels json.RawMessage `json:"labels,omitempty"`
	} `json:"metadata"`
}

// Place returns the file and the line, for a message.
func (d Document) Place() string { return fmt.Sprintf("%s line %d", d.File, d.Line) }

// Read returns the objects in a file of YAML or JSON, with Lists unpacked. The file is UTF-8, or UTF-16 with a byte order mark.
func Read(file string, content io.Reader) ([]Document, error) {
	text, err := io.ReadAll(transform.NewReader(content, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	whole, isJSON, err := splitJSON(text)
	if !isJSON {
		whole, err = splitYAML(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	var documents []Document
	for _, document := range whole {
		document.File = file
		if documents, err = unpack(documents, document); err != nil {
			return nil, fmt.Errorf("%s: %w", document.Place(), err)
		}
	}
	return documents, nil
}

// splitJSON reads JSON objects that follow each other, as jq prints them. That is no YAML.
func splitJSON(text []byte) (documents []Document, isJSON bool, err error) {
	line, counted := 1, 0
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var raw json.RawMessage
		if invalid := decoder.Decode(&raw); invalid != nil {
			return documents, errors.Is(invalid, io.EOF), err
		}
		start := int(decoder.InputOffset()) - len(raw)
		line, counted = line+bytes.Count(text[counted:start], []byte("\n")), start
		var tree any
		if repeated, _ := strictjson.UnmarshalStrict(raw, &tree, strictjson.DisallowDuplicateFields); len(repeated) > 0 && err == nil {
			err = fmt.Errorf("the object at line %d has a %w. Keep one", line, repeated[0])
		}
		// Encoding it again turns 3.0, as some programs write it, into the 3 that a count takes.
		if plain, err := json.Marshal(tree); err == nil && tree != nil {
			raw = plain
		}
		documents = append(documents, Document{Line: line, JSON: raw})
	}
}

func splitYAML(text []byte) (documents []Document, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, fmt.Errorf("not valid YAML or JSON: %s", strings.TrimPrefix(err.Error(), "yaml: "))
		}
		if err := cmp.Or(settle(&root), checkAliases(&root)); err != nil {
			return nil, err
		}
		var tree any
		document := Document{Line: root.Content[0].Line}
		if err = root.Decode(&tree); err == nil {
			document.JSON, err = json.Marshal(tree)
		}
		if err != nil {
			return nil, fmt.Errorf("the document at line %d cannot be read: %w", document.Line, err)
		}
		documents = append(documents, document)
	}
}

var (
	// kubectl reads YAML 1.1, which has more words for true and false than the 1.2 of the parser.
	oldBoolean  = regexp.MustCompile(`^(?:(y|Y|yes|Yes|YES|on|On|ON)|n|N|no|No|NO|off|Off|OFF)$`)
	leadingZero = regexp.MustCompile(`^[-+]?0[0-9]+$`)
)

// settle refuses what is ambiguous in a document, and gives its scalars the types that they have in Kubernetes.
func settle(node *yaml.Node) error {
	if node.Kind == yaml.MappingNode {
		return settleMapping(node)
	}
	for _, item := range node.Content {
		if err := settle(item); err != nil {
			return err
		}
	}
	if node.Kind != yaml.ScalarNode || node.Style != 0 {
		return nil
	}
	switch word := oldBoolean.FindStringSubmatch(node.Value); {
	case leadingZero.MatchString(node.Value):
		return fmt.Errorf("line %d: a number that begins with 0 can be read as octal. Drop the zero, or put text in quotes", node.Line)
	case word != nil:
		node.Tag, node.Value = "!!bool", strconv.FormatBool(word[1] != "")
	case node.Tag == "!!timestamp":
		node.Tag = "!!str"
	}
	return nil
}

func settleMapping(node *yaml.Node) error {
	lines := map[string]int{}
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		if key.Kind != yaml.ScalarNode {
			return fmt.Errorf("line %d: a key must be plain text. If this is a template, fill it in first", key.Line)
		}
		if first, repeated := lines[key.Value]; repeated {
			return fmt.Errorf("line %d: the key %.80q is already defined at line %d. Merge the two or, if another object begins here, put a line of --- before it", key.Line, key.Value, first)
		}
		if lines[key.Value] = key.Line; key.Tag != "!!merge" {
			key.Tag = "!!str"
		}
		if err := settle(node.Content[i+1]); err != nil {
			return err
		}
	}
	return nil
}

// unpack appends a document or, if it is a List, its items.
func unpack(documents []Document, document Document) ([]Document, error) {
	if string(document.JSON) == "null" {
		return documents, nil
	}
	var head struct {
		Identity
		Items []json.RawMessage `json:"items"`
	}
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(document.JSON, &head); err != nil {
		if faults := Faults(&head, document.JSON); len(faults) > 0 && faults[0].Field != "" {
			return nil, faults[0]
		}
		return nil, errors.New("this is no resource; each has apiVersion, kind and metadata")
	}
	if head.APIVersion == "" || head.Kind == "" {
		return nil, errors.New("the object needs an apiVersion and a kind, such as muster.dev/v1 and Cluster")
	}
	if !strings.HasSuffix(head.Kind, "List") {
		document.Identity = head.Identity
		return append(documents, document), nil
	}
	for _, item := range head.Items {
		var err error
		if documents, err = unpack(documents, Document{File: document.File, Line: document.Line, JSON: withType(item, head.TypeMeta)}); err != nil {
			return nil, err
		}
	}
	return documents, nil
}

// withType gives an item of a typed list, as the API returns one, the kind that it leaves out.
func withType(item json.RawMessage, list metav1.TypeMeta) json.RawMessage {
	var fields map[string]json.RawMessage
	if json.Unmarshal(item, &fields) != nil || fields == nil || fields["kind"] != nil {
		return item
	}
	fields["apiVersion"], _ = json.Marshal(list.APIVersion)
	fields["kind"], _ = json.Marshal(strings.TrimSuffix(list.Kind, "List"))
	typed, _ := json.Marshal(fields)
	return typed
}

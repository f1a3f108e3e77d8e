package importer

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/utils/ptr"
)

// node is a value in a manifest. It remembers which values were read, so that the rest can be warned
// about without a list of them. A node that is absent can be read from, and gives zero values.
type node struct {
	yaml *yaml.Node // nil when absent or null
	path string
	line int
	doc  *document
	// lenient makes warnings of the faults at and below the node.
	lenient bool
}

type document struct {
	report     *report
	file, kind string
	read       map[*yaml.Node]bool
	// line is set for a document inside another, and stands for all its own lines.
	line int
}

func (n node) at() place     { return place{n.doc.file, cmp.Or(n.doc.line, n.line)} }
func (n node) present() bool { return n.yaml != nil }

func (n node) is(kind yaml.Kind) bool { return n.present() && n.yaml.Kind == kind }

// optional marks what an import can do without, or what was merely observed.
func (n node) optional() node {
	n.lenient = true
	return n
}

func (n node) fault(format string, args ...any) {
	if n.lenient {
		n.doc.report.warn(n.at(), "%s %s is dropped: it "+format, append([]any{n.doc.kind, n.path}, args...)...)
		return
	}
	n.doc.report.fault(n.at(), "%s %s "+format, append([]any{n.doc.kind, n.path}, args...)...)
}

func (n node) child(path string, value *yaml.Node, line int) node {
	if value != nil && value.Kind == yaml.AliasNode {
		value = value.Alias
	}
	if value != nil && value.Tag == "!!null" {
		value = nil
	}
	return node{yaml: value, path: path, line: line, doc: n.doc, lenient: n.lenient}
}

type entry struct {
	key   string
	value node
}

// entries lists a mapping, with what it merges in through "<<".
func (n node) entries() (all []entry) {
	if !n.is(yaml.MappingNode) {
		if n.present() && !n.doc.read[n.yaml] {
			n.skip()
			n.fault("must be a map")
		}
		return nil
	}
	var merged []entry
	for pair := range slices.Chunk(n.yaml.Content, 2) {
		key := pair[0]
		if key.Tag != "!!merge" {
			all = append(all, entry{key.Value, n.child(strings.TrimPrefix(n.path+"."+key.Value, "."), pair[1], key.Line)})
			continue
		}
		for _, source := range n.child(n.path, pair[1], key.Line).items() {
			merged = append(merged, source.entries()...)
		}
	}
	for _, e := range merged {
		if !slices.ContainsFunc(all, func(own entry) bool { return own.key == e.key }) {
			all = append(all, e)
		}
	}
	return all
}

// get returns the first of the keys that is present, in any letter case.
func (n node) get(keys ...string) node {
	entries := n.entries()
	for _, key := range keys {
		for _, e := range entries {
			if strings.EqualFold(e.key, key) && e.value.present() {
				return e.value
			}
		}
	}
	return n.child(strings.TrimPrefix(n.path+"."+keys[0], "."), nil, n.line)
}

// items lists a sequence. Any other value is a list of one.
func (n node) items() (all []node) {
	if !n.present() {
		return nil
	}
	if !n.is(yaml.SequenceNode) {
		return []node{n}
	}
	for _, item := range n.yaml.Content {
		all = append(all, n.child(n.path, item, item.Line))
	}
	return all
}

// skip marks a value as dealt with.
func (n node) skip() {
	if n.present() {
		n.doc.read[n.yaml] = true
	}
}

// text returns a scalar as it was written, so a password of 0123 or a rack of 1.10 stays what it is.
func (n node) text() string {
	n.skip()
	if !n.is(yaml.ScalarNode) {
		if n.present() {
			n.fault("must be a single value")
		}
		return ""
	}
	return trim(n.yaml.Value)
}

func (n node) value() value { return value{n.at(), n.doc.kind + " " + n.path, n.text()} }

func (n node) values() (all []value) {
	for _, item := range n.items() {
		all = append(all, item.value())
	}
	return all
}

func (n node) number() int32 {
	text := n.text()
	number, err := strconv.ParseUint(text, 10, 31)
	if text != "" && err != nil {
		n.fault("is %.40q, and must be a whole number, 0 or more", text)
		return 0
	}
	return int32(number)
}

func (n node) flag() bool { return ptr.Deref(n.optionalFlag(), false) }

func (n node) optionalFlag() *bool {
	switch text := strings.ToLower(n.text()); text {
	case "true", "yes", "on":
		return new(true)
	case "false", "no", "off":
		return new(false)
	case "":
	default:
		n.fault("is %.40q, and must be true or false", text)
	}
	return nil
}

// drop warns that a value is not carried over.
func (n node) drop(why string) {
	if n.present() {
		n.skip()
		n.doc.report.warn(n.at(), "%s %s is dropped: %s", n.doc.kind, n.path, why)
	}
}

// dropUnread warns about each field below n that nothing has read.
func (n node) dropUnread() {
	if n.doc.read[n.yaml] {
		return
	}
	for _, item := range n.items() {
		if !item.is(yaml.MappingNode) || n.doc.read[item.yaml] {
			continue
		}
		for _, e := range item.entries() {
			if e.value.touched() {
				e.value.dropUnread()
			} else if e.value.is(yaml.ScalarNode) || e.value.present() && len(e.value.yaml.Content) > 0 {
				n.doc.report.warn(e.value.at(), "%s %s is dropped: Muster has no use for it", n.doc.kind, e.value.path)
			}
		}
	}
}

func (n node) touched() bool {
	return n.present() && (n.doc.read[n.yaml] || slices.ContainsFunc(n.yaml.Content, func(inner *yaml.Node) bool {
		return n.child("", inner, 0).touched()
	}))
}

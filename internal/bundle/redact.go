package bundle

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	hidden = "REDACTED"
	// shortest is the length from which a value from a spec is also looked for in messages and logs. Shorter ones are everywhere.
	shortest = 6
	// secretName matches the end of a name such as DB_PASSWORD or client-key-data.
	secretName = `(?:password|passwd|passphrase|secret|token|credentials?|api[-_]?key|private[-_]?key|key-data)`
)

// shapes are what secrets look like. The first group, if any, is kept.
var shapes = []*regexp.Regexp{
	regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)`),
	// The end of a log may begin inside a key.
	regexp.MustCompile(`(?:[A-Za-z0-9+/=]+\r?\n)+-----END [A-Z ]*PRIVATE KEY-----`),
	regexp.MustCompile(`muster1[a-z]*\.[a-z0-9]+\.[a-z0-9.]+`),
	regexp.MustCompile(`eyJ[\w-]+\.[\w-]+\.[\w-]*`),
	regexp.MustCompile(`(?i)(\b(?:bearer|basic) )[\w.~+/=-]{12,}`),
	regexp.MustCompile(`(?i)(` + secretName + `(?:\\?"\s*:\s*|=|: ))(?:\\"[^"]*"|"(?:[^"\\]|\\.)*"|'[^']*'|[^\s,;&"]+)`),
}

var (
	userInURL   = regexp.MustCompile(`://[^/\s"]+@`)
	partOfShape = regexp.MustCompile(`(?i)^-*(?:` + secretName + `|muster|bearer|private)$`)
)

// redactor takes secrets out of resources and logs. Every call of hideSpec comes before the other methods' first.
type redactor struct {
	values   []string
	prepare  sync.Once
	replacer *strings.Replacer
}

// hideSpec blanks the fields that users fill freely, and remembers what they held.
func (r *redactor) hideSpec(object map[string]any) {
	// kubectl keeps a copy of the whole spec in an annotation.
	unstructured.RemoveNestedField(object, "metadata", "annotations")
	unstructured.RemoveNestedField(object, "metadata", "managedFields")
	inEffect, _, _ := unstructured.NestedFieldNoCopy(object, "status", "effectiveSpec")
	rewrite([]any{object["spec"], inEffect}, nil, func(path []string, value string) string {
		isFree := slices.ContainsFunc(path, func(field string) bool { return field == "extraArgs" || field == "command" || field == "args" })
		if !isFree && !slices.Equal(path[max(0, len(path)-2):], []string{"env", "value"}) {
			return byShape(value)
		}
		_, ofFlag, _ := strings.Cut(value, "=")
		r.values = append(r.values, value, strings.Trim(strconv.Quote(value), `"`), ofFlag)
		return hidden
	})
}

// hideQuotes treats an object's messages like logs.
func (r *redactor) hideQuotes(object map[string]any) {
	rewrite(object, nil, func(path []string, value string) string {
		if field := path[len(path)-1]; field == "message" || field == "problem" {
			return r.text(value)
		}
		return value
	})
}

func (r *redactor) text(text string) string {
	r.prepare.Do(func() {
		// Where one value starts with another, the longer must win.
		slices.SortFunc(r.values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
		var pairs []string
		for _, value := range r.values {
			// A value such as "password" must not spoil the shapes that start with it.
			if len(value) >= shortest && !partOfShape.MatchString(value) {
				pairs = append(pairs, value, hidden)
			}
		}
		r.replacer = strings.NewReplacer(pairs...)
	})
	return byShape(r.replacer.Replace(text))
}

func byShape(text string) string {
	for _, shape := range shapes {
		text = shape.ReplaceAllString(text, "${1}"+hidden)
	}
	return userInURL.ReplaceAllString(text, "://"+hidden+"@")
}

// rewrite replaces each string in decoded JSON. A path has the names of the fields, and no indices.
func rewrite(node any, path []string, replace func(path []string, value string) string) any {
	switch node := node.(type) {
	case string:
		return replace(path, node)
	case []any:
		for i, item := range node {
			node[i] = rewrite(item, path, replace)
		}
	case map[string]any:
		for field, value := range node {
			node[field] = rewrite(value, append(path, field), replace)
		}
	}
	return node
}

package progress

import (
	"strings"

	"github.com/muster/muster/internal/text"
)

// Clean makes a tenant's word one line that cannot act on a terminal.
func Clean(word string) string { return text.Line(strings.ReplaceAll(word, "\n", " ")) }

// CleanLines is Clean for each line. Every line of the result ends with a newline.
func CleanLines(text string) string {
	var cleaned strings.Builder
	for line := range strings.Lines(text) {
		cleaned.WriteString(Clean(strings.TrimRight(line, "\r\n")) + "\n")
	}
	return cleaned.String()
}

func indent(text, prefix string) string {
	var indented strings.Builder
	for line := range strings.Lines(text) {
		indented.WriteString(prefix + line)
	}
	return indented.String()
}

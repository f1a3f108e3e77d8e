package progress

import (
	"strings"
	"unicode"
)

// Clean makes a tenant's word one line that cannot act on a terminal.
func Clean(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsPrint(r):
			return -1
		}
		return r
	}, text)
}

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

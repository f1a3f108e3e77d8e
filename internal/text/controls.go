package text

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// IsControl reports whether a character acts on a terminal instead of showing in it: C0, DEL and C1,
// what changes the direction of writing, and Unicode's own line breaks.
func IsControl(r rune) bool {
	return unicode.IsControl(r) || r >= utf8.RuneSelf && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Escape spells out control characters other than newline and tab, and bytes that are not UTF-8.
// It writes a character as JSON does, so JSON keeps its meaning.
func Escape(text string) string {
	var escaped strings.Builder
	done := 0
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		if invalid := r == utf8.RuneError && size == 1; invalid || IsControl(r) && r != '\n' && r != '\t' {
			escaped.WriteString(text[done:i])
			if done = i + size; invalid {
				fmt.Fprintf(&escaped, `\x%02x`, text[i])
			} else {
				fmt.Fprintf(&escaped, `\u%04x`, r)
			}
		}
		i += size
	}
	if done == 0 {
		return text
	}
	return escaped.String() + text[done:]
}

var flatten = strings.NewReplacer("\n", `\n`, "\t", " ")

// Line is Escape for a field, which must not start a row or a column either.
func Line(text string) string { return flatten.Replace(Escape(text)) }

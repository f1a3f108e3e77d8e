package text

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestLine(t *testing.T) {
	for given, want := range map[string]string{
		"café ✓ שלום \ufffd 👩\u200d💻": "café ✓ שלום \ufffd 👩\u200d💻",
		"\x1b[2Ja\x07\x00":            `\u001b[2Ja\u0007\u0000`,
		"a\u009b2J\x7f":               `a\u009b2J\u007f`,
		"\x9b2J\xe2\x80":              `\x9b2J\xe2\x80`,
		"\u202egnp\u2066\u2028":       `\u202egnp\u2066\u2028`,
		"a\r\nb\tc":                   `a\u000d\nb c`,
	} {
		if got := Line(given); got != want {
			t.Errorf("%q became %q, want %q", given, got, want)
		}
	}
}

func FuzzEscape(f *testing.F) {
	f.Add("a\x1b\u0085\x7f\u202e\\\n\xff")
	f.Fuzz(func(t *testing.T, given string) {
		if line := Line(given); !utf8.ValidString(line) || strings.ContainsFunc(line, IsControl) || Line(line) != line {
			t.Errorf("%q became %q", given, line)
		}
		encoded, _ := json.Marshal(given)
		var before, after string
		_ = json.Unmarshal(encoded, &before)
		if err := json.Unmarshal([]byte(Escape(string(encoded))), &after); err != nil || before != after {
			t.Errorf("the JSON of %q now means %q: %v", before, after, err)
		}
	})
}

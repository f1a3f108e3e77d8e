package bootconfig

import (
	"slices"
	"strings"
	"testing"
)

func FuzzAScriptHasOnlyItsOwnWords(f *testing.F) {
	f.Add("set default=0 # first\nif [ x ]; then set a='b c'; fi\nsubmenu \"A\" {\n menuentry 'B' --id b {\n linux /vmlinuz \\\n root=$r\n }\n}\n")
	f.Add(strings.Repeat("submenu a { ", 20) + "\"unclosed")
	f.Fuzz(func(t *testing.T, source string) {
		joined := strings.ReplaceAll(source, "\\\n", "")
		var check func(s script, depth int)
		check = func(s script, depth int) {
			for _, c := range s.commands {
				if len(c.words) == 0 || slices.ContainsFunc(c.words, func(word string) bool { return word == "" || word[0] == '#' || !strings.Contains(joined, word) }) {
					t.Errorf("it has the command %q", c.words)
				}
			}
			for _, entry := range s.menu {
				if depth >= deepest || entry.words[0] != "menuentry" && entry.words[0] != "submenu" {
					t.Errorf("it has the entry %q at depth %d", entry.words, depth)
				}
				check(entry.body, depth+1)
			}
		}
		check(parseScript(source), 0)
	})
}

package enroll

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w@%+:,./-]+$`)

// Quote returns text as one word for a POSIX shell.
func Quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

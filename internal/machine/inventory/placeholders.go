package inventory

import (
	"regexp"
	"strings"
)

var placeholder = regexp.MustCompile(`(?i)^(to be filled.*|default string|not (specified|applicable|available|present|set)|none|null|n/?a|unknown|undefined|invalid|empty|` +
	`o\.?e\.?m\.?|(system|chassis|base ?board) (manufacturer|product name|name|serial number|version)|type\d.*by ?oem|type\d ?- ?.*|` +
	`0?123456789(0|abcdef)?|[0 .-]*|[fx]{4,})$`)

// Meant returns text, or "" if it is what a maker leaves in a field that it has not filled in.
func Meant(text string) string {
	if placeholder.MatchString(strings.TrimSpace(text)) {
		return ""
	}
	return text
}

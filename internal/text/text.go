// Package text shapes the parts of messages that many packages need.
package text

import (
	"fmt"
	"strings"
)

// List joins names for a message. It stays short however many there are.
func List(names []string) string {
	const shown = 8
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

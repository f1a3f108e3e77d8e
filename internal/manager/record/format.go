package record

import (
	"fmt"
	"strings"

	"github.com/muster/muster/internal/manager/store"
)

// AwaitsFormat returns nil once every manager understands a format of the store, and the store has been brought to it.
// Until then it says which managers are waited for. Kinds and fields of that format must not be written meanwhile.
// When the format rises, every controller notices every record again.
func AwaitsFormat(view store.View, format int) error {
	if view.Format() >= format {
		return nil
	}
	next := "an administrator can see what it waits for with `muster get members`"
	if older := OlderMembers(view, format); len(older) > 0 {
		next = "have an administrator upgrade these managers, or start them without --max-format: " + strings.Join(older, ", ")
	}
	return fmt.Errorf("this needs format %d of the site's store, which still has format %d; %s", format, view.Format(), next)
}

// OlderMembers returns the names of the managers that do not agree to a format.
func OlderMembers(view store.View, format int) (names []string) {
	for member := range Members.All(view) {
		if member.Format() < format {
			names = append(names, member.Name)
		}
	}
	return names
}

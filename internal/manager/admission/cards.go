package admission

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// checkCards keeps one Host's order from booting another's machine.
func checkCards(view store.View, before, after *api.Host) error {
	if after == nil {
		return nil
	}
	for _, mac := range record.NamedCards(after) {
		if before != nil && slices.Contains(record.NamedCards(before), mac) {
			continue
		}
		if other := record.OtherHostWithCards(view, after.Name, []string{mac}); other != "" {
			return forbidden(schema.GroupResource{Group: api.Group, Resource: "hosts"}, after.Name,
				"host %q has the card %s too. Correct the MAC, or if both are one machine, first run `muster delete host %[1]s`", other, mac)
		}
	}
	return nil
}

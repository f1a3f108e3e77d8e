package recovery

import (
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// staleOffboardings returns those that were under way at the backup. The restore has voided them.
func staleOffboardings(view store.View) (differences []api.Difference) {
	for order := range record.Offboardings.All(view) {
		if record.OffboardingOf(view, order.Name) == nil {
			differences = append(differences, api.Difference{
				Kind: api.StoppedOffboarding, Name: order.Name, Found: []string{"it was being offboarded at the backup, and the name may have had a new owner since"},
				Next: "Once the site is resumed, see what it holds with `muster offboard " + order.Name + " --dry-run`",
			})
		}
	}
	return differences
}

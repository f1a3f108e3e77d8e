package departure

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// mostNamed keeps a message readable. The next hosts are named once these have gone.
const mostNamed = 10

// Holders returns those of some hosts that hold data which no order has given up.
func Holders(view store.View, allocation *record.Allocation, claims []record.Claim) []record.Claim {
	return slices.DeleteFunc(slices.Clone(claims), func(c record.Claim) bool { return !record.MustStay(view, allocation, c) })
}

// Holdings says what each of some hosts holds.
func Holdings(view store.View, allocation *record.Allocation, claims []record.Claim) string {
	var parts []string
	for _, claim := range claims[:min(len(claims), mostNamed)] {
		parts = append(parts, "host "+claim.Host+" "+record.VolumesOf(view, allocation, claim).Describe())
	}
	if more := len(claims) - mostNamed; more > 0 {
		parts = append(parts, fmt.Sprintf("%d more hosts hold data", more))
	}
	return strings.Join(parts, "; ")
}

// Explain says why some hosts stay, and the ways on. order is the command that gives their data up.
func Explain(view store.View, allocation *record.Allocation, holders []record.Claim, order string) string {
	return fmt.Sprintf("%s. A host that holds data stays, and runs its pods. Delete those PersistentVolumeClaims and retained PersistentVolumes, "+
		"or give the data up with `%s`", Holdings(view, allocation, holders), order)
}

// EraseCommand is the order for hosts that a change is waiting for.
func EraseCommand(holders []record.Claim) string {
	return "muster host erase-volumes " + strings.Join(Names(holders[:min(len(holders), mostNamed)]), " ")
}

// Names returns the claims' hosts.
func Names(claims []record.Claim) []string {
	names := make([]string, len(claims))
	for i, claim := range claims {
		names[i] = claim.Host
	}
	return names
}

// GivenUp is the event that goes with an order to erase the volumes of some hosts.
func GivenUp(view store.View, allocation *record.Allocation, claims []record.Claim) record.Event {
	return record.Event{Warning: true, Reason: "VolumesGivenUp", Message: "an order has given up this data: " + Holdings(view, allocation, claims)}
}

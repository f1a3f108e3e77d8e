package record

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/store"
)

// Offboardings are named after their namespace. One exists until that holds nothing.
var Offboardings = declare[Offboarding](store.Kind{Name: "offboardings", Since: TenancyFormat})

// Offboarding is the order to destroy all that a namespace holds, and what it gives up. See api.OffboardRequest.
type Offboarding struct {
	metav1.ObjectMeta `json:"metadata"`

	EraseVolumes     bool `json:"eraseVolumes,omitempty"`
	EraseSnapshots   bool `json:"eraseSnapshots,omitempty"`
	IgnoreProtection bool `json:"ignoreProtection,omitempty"`
	// Epoch is the site's when the order was given.
	Epoch int `json:"epoch,omitempty"`
}

// OffboardingOf returns the order that stands for a namespace, or nil. A restore voids it: it may have been carried out
// after the backup, and the clusters that are taken back would then be those of the name's next owner.
func OffboardingOf(view store.View, namespace string) *Offboarding {
	if order := Offboardings.Get(view, namespace); order != nil && order.Epoch == epochOf(view) {
		return order
	}
	return nil
}

// BeginOffboarding ends the namespace's rights and stores the order. What an earlier one has given up stays so.
func BeginOffboarding(tx *store.Tx, order Offboarding) error {
	order = order.With(OffboardingOf(tx, order.Name))
	order.Epoch = epochOf(tx)
	Tenants.Delete(tx, order.Name)
	return Offboardings.Put(tx, &order)
}

// With adds what another order, which may be nil, gives up.
func (o Offboarding) With(other *Offboarding) Offboarding {
	if other != nil {
		o.EraseVolumes = o.EraseVolumes || other.EraseVolumes
		o.EraseSnapshots = o.EraseSnapshots || other.EraseSnapshots
		o.IgnoreProtection = o.IgnoreProtection || other.IgnoreProtection
	}
	return o
}

func epochOf(view store.View) int {
	if restore := Restores.Get(view, SiteName); restore != nil {
		return restore.Epoch
	}
	return 0
}

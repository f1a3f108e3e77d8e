package record

import (
	"crypto/rand"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// Powers are named after their Host, and go with its BMC.
var Powers = declare[Power](store.Kind{Name: "powers"})

// Power is what has been asked of one host's BMC.
type Power struct {
	metav1.ObjectMeta `json:"metadata"`

	// SettledClaim is the last claim for which the host needs no more powering on.
	SettledClaim string `json:"settledClaim,omitempty"`
	// CutAgent is the instance of the agent that ran when the power was last cut, at CutAt. The host is back once its Link has another.
	CutAgent string    `json:"cutAgent,omitempty"`
	CutAt    time.Time `json:"cutAt,omitzero"`
	// Orders are carried out one at a time, in order.
	Orders []PowerOrder `json:"orders,omitempty"`
}

// PowerOrder is one action. A BMC cannot tell a stale manager from the current one, so nothing is sent after Deadline.
type PowerOrder struct {
	ID       string          `json:"id"`
	Action   api.PowerAction `json:"action"`
	Deadline time.Time       `json:"deadline"`
	// BMC is the address that the Host had when the order was given.
	BMC string `json:"bmc"`
	// Claim is set on an order that powers a host on for a new claim.
	Claim string `json:"claim,omitempty"`
	// Holder is set on a tenant's order: it cuts the power only while the host still serves that claim.
	Holder string `json:"holder,omitempty"`
	// Attempt is set on the orders of an install, which count only while that attempt stands.
	Attempt string `json:"attempt,omitempty"`
	// Cards and HasMedia are what the BMC says of the machine, once such an order has switched it off.
	Cards    []string `json:"cards,omitempty"`
	HasMedia bool     `json:"hasMedia,omitempty"`

	// One of Result and Failure is set once the order is finished.
	Result  api.PowerState `json:"result,omitempty"`
	Failure string         `json:"failure,omitempty"`
}

// The actions that only an install orders.
const (
	// PowerActionBoot switches on a machine that is off, and has it boot the installer once.
	PowerActionBoot api.PowerAction = "boot"
	// PowerActionEndBoot takes back whatever that has left in the BMC.
	PowerActionEndBoot api.PowerAction = "end-boot"
)

// Finished reports whether the order has an outcome.
func (o PowerOrder) Finished() bool { return o.Result != "" || o.Failure != "" }

// WillCut reports whether the order has yet to cut the host's power.
func (o PowerOrder) WillCut() bool { return !o.Finished() && o.Action.Outage() != "" }

// PowerOrderLifetime is how long an order may wait to be sent.
const PowerOrderLifetime = 90 * time.Second

// OrderRepairPower has a dead host switched off or power-cycled, if it has a BMC. The outcome is an event on the Host.
func OrderRepairPower(tx *store.Tx, name string, action api.PowerAction) error {
	host := Hosts.Get(tx, name)
	if host == nil || host.Spec.BMC == nil {
		return nil
	}
	power := Power{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if stored := Powers.Get(tx, name); stored != nil {
		power = *stored
	}
	if _, claim := HolderOf(tx, name); claim != nil {
		power.SettledClaim = claim.UID
	}
	now := time.Now()
	power.Orders = slices.DeleteFunc(slices.Clone(power.Orders), func(o PowerOrder) bool { return o.Finished() && now.After(o.Deadline) })
	power.Orders = append(power.Orders, PowerOrder{ID: rand.Text(), Action: action, BMC: host.Spec.BMC.Address, Deadline: now.Add(PowerOrderLifetime)})
	return Powers.Put(tx, &power)
}

package record

import (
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

	// One of Result and Failure is set once the order is finished.
	Result  api.PowerState `json:"result,omitempty"`
	Failure string         `json:"failure,omitempty"`
}

// Finished reports whether the order has an outcome.
func (o PowerOrder) Finished() bool { return o.Result != "" || o.Failure != "" }
